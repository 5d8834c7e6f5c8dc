//! Devices behind one trait. All FFI and `unsafe` code lives here.
//!
//! Device memory is named by plain addresses, which kernels trust as a GPU does. `crate::rank` keeps every
//! allocation alive until the streams that use it are idle.
#![allow(unsafe_code)]

#[cfg(test)]
mod agreement;
pub mod ccl;
mod code;
pub mod cpu;
mod cuda;
mod environment;
mod gpu;
pub mod hip;
mod host_memory;
mod info;
mod library;
pub mod nvml;

pub use environment::{NO_SCRATCH_RECLAIM, environment};
pub use gpu::multicast::MulticastObject;
pub use host_memory::HostMemory;
pub use info::{Abilities, DeviceInfo, Inventory};

use crate::error::Outcome;
use crate::model::{DeviceId, FlagMemory, Sharing, Vendor};
use crate::units::MIB;
use serde::{Deserialize, Serialize};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// A location as a device's kernels see it.
pub type Address = u64;

/// A GPU rounds shared allocations up to this. Smaller ones share a block, all of which an IPC handle would expose.
pub const IPC_GRANULE: u64 = 2 * MIB;

pub trait Device: Send + Sync {
    /// Makes this the calling thread's device. Every other call needs that.
    fn enter(&self) -> Outcome;

    fn free_bytes(&self) -> Outcome<u64>;

    /// The contents are undefined. With `Purpose::Shared` it is for IPC.
    fn allocate(&self, bytes: u64, purpose: Purpose) -> Outcome<Mapping>;

    /// `Purpose::Shared` memory that peers will open in this way.
    fn allocate_shared(&self, bytes: u64, sharing: Sharing) -> Outcome<Mapping>;

    /// Lets another process open all of such an allocation.
    fn export(&self, memory: &Mapping) -> Outcome<SharedHandle>;

    /// Must be closed before the exporter frees the memory.
    fn import(&self, handle: &SharedHandle) -> Outcome<Mapping>;

    /// Makes host memory reachable by kernels.
    fn pin(&self, memory: &HostMemory) -> Outcome<Mapping>;

    /// Loading may wait for running kernels, so load everything before any kernel spins.
    fn kernel(&self, module: &str, name: &str) -> Outcome<KernelId>;

    fn stream(&self) -> Outcome<Box<dyn Stream>>;
}

/// Work that a device does in order, while the host goes on.
pub trait Stream {
    fn launch(&self, kernel: KernelId, grid: Grid, args: &[u8]) -> Outcome;

    /// Uses the copy engine.
    fn copy(&self, to: Address, from: Address, bytes: u64) -> Outcome;

    /// Notes the device's time when the stream gets here.
    fn record(&self, timer: Timer) -> Outcome<Moment>;

    /// Both moments must have come, on any streams of this device.
    fn elapsed_ns(&self, from: &Moment, to: &Moment) -> Outcome<f64>;

    /// Makes what `queue` queues this stream's graph, without running it.
    fn capture(&self, queue: &mut dyn FnMut() -> Outcome) -> Outcome;

    fn replay(&self) -> Outcome;

    fn forget_graph(&self);

    /// Whether everything queued has finished, waiting at most `timeout` for that.
    fn finishes_within(&self, timeout: Duration) -> Outcome<bool>;

    /// The vendor's handle, for its collective library.
    fn handle(&self) -> usize;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// Only this device touches it.
    Private,
    /// A peer touches it while kernels run.
    Shared,
    /// Pinned host memory that only this process uses.
    Host,
    Managed,
}

/// Memory that is allocated, imported or pinned until this is dropped.
pub struct Mapping {
    pub address: Address,
    release: Option<Box<dyn FnOnce()>>,
    /// For virtual memory: what is mapped there, which is released after the mapping.
    allocation: Option<Rc<gpu::vmm::Allocation>>,
}

impl Mapping {
    fn new(address: Address, release: impl FnOnce() + 'static) -> Self {
        Self { address, release: Some(Box::new(release)), allocation: None }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let Some(release) = self.release.take() {
            release();
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[repr(C)]
pub struct IpcHandle([u64; 8]);

/// What another process needs to open an allocation.
#[derive(Debug, Serialize, Deserialize)]
pub struct SharedHandle {
    kind: HandleKind,
    /// The allocation's size, which an IPC handle holds by itself.
    bytes: u64,
    /// It cannot travel with the rest, but only over a Unix socket.
    #[serde(skip)]
    pub file: Option<OwnedFd>,
}

#[derive(Debug, Serialize, Deserialize)]
enum HandleKind {
    Ipc(IpcHandle),
    FileDescriptor,
    /// Good on any node of the NVLink domain.
    Fabric([u64; 8]),
}

impl SharedHandle {
    pub fn needs_file(&self) -> bool {
        matches!(self.kind, HandleKind::FileDescriptor)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct KernelId(usize);

/// One of a stream's numbered timers.
#[derive(Clone, Copy, Debug)]
pub struct Timer(pub usize);

/// A point in a stream's work. It is good until its timer is used again.
#[derive(Clone, Debug)]
pub enum Moment {
    Event(usize),
    HostClock(Arc<OnceLock<Instant>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub blocks: u32,
    pub threads: u32,
    /// Programmatic dependent launch: the kernel may start before the previous one ends, and must wait for it itself.
    pub dependent_launch: bool,
}

/// The GPUs that a vendor's runtime shows to this process. Opens no context.
pub fn inventory(vendor: Vendor) -> Outcome<Inventory> {
    match vendor {
        Vendor::Cuda => gpu::inventory(cuda::runtime()?),
        Vendor::Hip => gpu::inventory(hip::runtime()?),
        Vendor::Cpu => Ok(Inventory::default()),
    }
}

pub fn open(id: DeviceId, flag_memory: Option<FlagMemory>) -> Outcome<Box<dyn Device>> {
    Ok(match id.vendor {
        Vendor::Cuda => Box::new(gpu::GpuDevice::open(cuda::runtime()?, id.index, flag_memory)?),
        Vendor::Hip => Box::new(gpu::GpuDevice::open(hip::runtime()?, id.index, flag_memory)?),
        Vendor::Cpu => Box::new(cpu::Core(id.index)),
    })
}
