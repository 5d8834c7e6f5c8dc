//! CPU cores: which may be used, and which are near a GPU.

use super::sysfs_root;
use crate::backend::DeviceInfo;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// A file such as `0-3,8`.
fn listed_in(path: &str) -> Vec<u32> {
    let text = std::fs::read_to_string(sysfs_root().join(path)).unwrap_or_default();
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

/// Second threads of a physical core come last, so that any first two are different cores where that is possible.
pub fn allowed() -> Vec<u32> {
    let set = sched_getaffinity(None).expect("a process can read its own affinity");
    let mut cores: Vec<_> = (0..CpuSet::MAX_CPU as u32).filter(|&core| set.is_set(core as usize)).collect();
    cores.sort_by_cached_key(|core| {
        let siblings = listed_in(&format!("devices/system/cpu/cpu{core}/topology/thread_siblings_list"));
        siblings.iter().filter(|&sibling| sibling < core && set.is_set(*sibling as usize)).count()
    });
    cores
}

/// Those of `cores` on a GPU's NUMA node or in a core's package, or all of them if none is.
pub fn near(device: &DeviceInfo, cores: &[u32]) -> Vec<u32> {
    let local = listed_in(&match &device.record.pci {
        Some(pci) => format!("bus/pci/devices/{pci}/local_cpulist"),
        None => format!("devices/system/cpu/cpu{}/topology/package_cpus_list", device.id.index),
    });
    let near: Vec<_> = cores.iter().copied().filter(|core| local.contains(core)).collect();
    if near.is_empty() { cores.to_vec() } else { near }
}

/// Moves the calling thread beside the device, so that the host memory that it touches first lies there too. It is not
/// held to a measured core, whose samples it would interrupt.
pub fn move_near(device: &DeviceInfo) {
    let mut set = CpuSet::new();
    near(device, &allowed()).into_iter().for_each(|core| set.set(core as usize));
    sched_setaffinity(None, &set).ok();
}
