//! Which discrete GPUs are in the machine, whatever their drivers say. A stub library is no GPU.

use super::sysfs_root;
use crate::model::Vendor;
use crate::topology::{self, AMD, NVIDIA};
use std::fs;
use std::path::Path;

pub fn count(vendor: Vendor) -> usize {
    match topology::discrete_gpus(&sysfs_root(), if vendor == Vendor::Cuda { NVIDIA } else { AMD }) {
        // Sandboxes such as gVisor show device nodes and no PCI bus.
        0 if vendor == Vendor::Cuda && sysfs_root() == Path::new("/sys") => nvidia_device_nodes(),
        count => count,
    }
}

fn nvidia_device_nodes() -> usize {
    let names = fs::read_dir("/dev").into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter(|name| name.to_string_lossy().strip_prefix("nvidia").is_some_and(|n| n.parse::<u32>().is_ok())).count()
}
