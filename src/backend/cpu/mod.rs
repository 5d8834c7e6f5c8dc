//! A pinned CPU core as a device. It runs the same kernels as a GPU, with one thread to a block.

mod stream;

use super::{Abilities, Device, DeviceId, DeviceInfo, HostMemory, KernelId, Mapping, Purpose};
use super::{SharedHandle, Sharing, Stream, Vendor};
use crate::error::{Fault, Outcome};
use crate::{model, units};
use std::ffi::{CString, c_char};
use std::fs;
use std::sync::LazyLock;

unsafe extern "C" {
    fn p2pbench_find_kernel(name: *const c_char) -> usize;
    fn p2pbench_args_bytes(kernel: usize) -> u64;
    fn p2pbench_run_block(kernel: usize, args: *const u64, block: u32, blocks: u32);
}

/// The value after `key` and a colon in one of the kernel's files.
fn field(path: &str, key: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.split_once(':')?.1.trim().to_owned()))
}

pub fn model() -> &'static str {
    static MODEL: LazyLock<Option<String>> = LazyLock::new(|| field("/proc/cpuinfo", "model name"));
    MODEL.as_deref().unwrap_or("CPU core")
}

/// What the host can still give, within a container's limit.
pub fn free_host_bytes() -> Outcome<u64> {
    let available_kib = field("/proc/meminfo", "MemAvailable").and_then(|text| text.split(' ').next()?.parse().ok());
    let available_kib: u64 = available_kib.ok_or(Fault::skipped("/proc/meminfo does not tell the free memory"))?;
    let cgroup = field("/proc/self/cgroup", "0:").unwrap_or_default();
    let folder = format!("/sys/fs/cgroup{cgroup}");
    let limits = std::path::Path::new(&folder)
        .ancestors()
        .filter_map(|folder| fs::read_to_string(folder.join("memory.max")).ok()?.trim().parse().ok());
    Ok(limits.fold(available_kib * units::KIB, u64::min))
}

pub fn describe(index: u32) -> DeviceInfo {
    let id = DeviceId { vendor: Vendor::Cpu, index };
    let abilities = Abilities {
        multiprocessors: 1,
        block_width: 1,
        resident_threads: 1024,
        cache_bytes: 0,
        integrated: false,
        shares_host_memory: true,
        processes_overlap: true,
        orders_pcie_writes: true,
        flag_memory: None,
        vmm: false,
        fabric_handles: false,
        multicast: false,
    };
    DeviceInfo { id, record: model::Device { name: model().into(), ..model::Device::new(id.into()) }, abilities }
}

pub(super) struct Core(pub u32);

fn no_ipc() -> Fault {
    Fault::unsupported("a CPU core has no IPC handles; it shares memory over the host route")
}

impl Device for Core {
    fn enter(&self) -> Outcome {
        Ok(())
    }

    fn free_bytes(&self) -> Outcome<u64> {
        // The rest of the machine needs memory too.
        Ok(free_host_bytes()? / 2)
    }

    fn allocate(&self, bytes: u64, purpose: Purpose) -> Outcome<Mapping> {
        if purpose == Purpose::Managed {
            return Err(Fault::unsupported("a CPU core has no managed memory"));
        }
        let memory = HostMemory::anonymous(bytes)
            .map_err(|error| Fault::no_room(format!("cannot allocate {}: {error}", units::size(bytes))))?;
        self.pin(&memory)
    }

    fn allocate_shared(&self, bytes: u64, _: Sharing) -> Outcome<Mapping> {
        self.allocate(bytes, Purpose::Shared)
    }

    fn export(&self, _: &Mapping) -> Outcome<SharedHandle> {
        Err(no_ipc())
    }

    fn import(&self, _: &SharedHandle) -> Outcome<Mapping> {
        Err(no_ipc())
    }

    fn pin(&self, memory: &HostMemory) -> Outcome<Mapping> {
        let kept = memory.clone();
        Ok(Mapping::new(memory.address(), move || drop(kept)))
    }

    fn kernel(&self, _module: &str, name: &str) -> Outcome<KernelId> {
        let c_name = CString::new(name).expect("kernel names have no NUL");
        // SAFETY: the name is a live C string.
        match unsafe { p2pbench_find_kernel(c_name.as_ptr()) } {
            0 => Err(Fault::failed(format!("there is no kernel named {name}"))),
            kernel => Ok(KernelId(kernel)),
        }
    }

    fn stream(&self) -> Outcome<Box<dyn Stream>> {
        Ok(Box::new(stream::Queue::on_core(self.0)?))
    }
}
