//! What a device is and can do, as plain data.

use crate::model::{self, DeviceId, Endpoint, FlagMemory, Sharing, Vendor};
use itertools::Either;
use serde::{Deserialize, Serialize};
use std::hash::Hash;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub id: DeviceId,
    /// The device as results describe it.
    pub record: model::Device,
    pub abilities: Abilities,
}

impl DeviceInfo {
    pub fn is_gpu(&self) -> bool {
        self.id.vendor != Vendor::Cpu
    }

    /// Its name in results, which differs from `id` where two processes number their GPUs alike.
    pub fn endpoint(&self) -> &Endpoint {
        &self.record.id
    }

    /// Whether both are partitions of one GPU: MIG slices share its PCI address, and AMD's are its PCI functions.
    pub fn shares_package(&self, other: &Self) -> bool {
        let package = |device: &Self| match device.id.vendor {
            Vendor::Hip => Some(device.record.pci.as_deref()?.rsplit_once('.')?.0.to_owned()),
            Vendor::Cuda | Vendor::Cpu => device.record.pci.clone(),
        };
        package(self).is_some() && package(self) == package(other)
    }

    /// Why this GPU cannot share memory in this way, as far as its driver tells beforehand.
    pub fn lacks(&self, sharing: Sharing) -> Option<String> {
        let needs = match (sharing, self.id.vendor) {
            (Sharing::Ipc, _) => return None,
            (Sharing::Vmm, _) if self.abilities.vmm => return None,
            (Sharing::Fabric, _) if self.abilities.fabric_handles => return None,
            (Sharing::Vmm, Vendor::Hip) => "HIP 7.13 or later, the first whose virtual memory can be uncached",
            (Sharing::Vmm, _) => "CUDA 12.0 or later, and a GPU with virtual memory management",
            (Sharing::Fabric, _) => "an NVIDIA GPU from Hopper on, CUDA 12.3 or later, and IMEX",
        };
        Some(format!("{} cannot share memory by {}: that needs {needs}", self.endpoint(), sharing.title()))
    }

    /// Whether both are the same GPU or core, even when two processes number it differently.
    pub fn is(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }

    /// What `is` compares.
    pub fn identity(&self) -> impl Eq + Hash {
        let record = &self.record;
        // Without a UUID, only the node tells a GPU from the one at the same address of another node.
        let node = record.id.node().filter(|_| record.uuid.is_none());
        if self.is_gpu() { Either::Left((&record.uuid, &record.pci, node)) } else { Either::Right(&record.id) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Abilities {
    /// How many blocks make progress at full speed at once.
    pub multiprocessors: u32,
    /// The most threads in a block.
    pub block_width: u32,
    /// How many threads of our kernels are sure to be resident at once.
    pub resident_threads: u32,
    /// The last-level cache, or 0 where it is unknown.
    pub cache_bytes: u64,
    /// A display GPU inside the processor.
    pub integrated: bool,
    /// Whether its memory is the host's, so that allocating all of it would starve the operating system.
    pub shares_host_memory: bool,
    /// Whether kernels of different processes run at the same time, and not in time slices.
    pub processes_overlap: bool,
    /// Whether data that a peer writes over PCIe is readable once a later flag is. If not, only packets are safe.
    pub orders_pcie_writes: bool,
    /// The kind of memory that peers touch by default, where there is a choice.
    pub flag_memory: Option<FlagMemory>,
    /// Whether it can share virtual memory as a file descriptor.
    pub vmm: bool,
    /// Whether it can share virtual memory as a fabric handle, provided that IMEX is set up.
    pub fabric_handles: bool,
    /// Whether an NVSwitch can reduce from and broadcast to its virtual memory, and our kernels for it can ask for that.
    pub multicast: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub version: String,
    pub gpus: Vec<DeviceInfo>,
    /// The ordered pairs in which the driver lets the first GPU map the second's memory.
    pub peer_access: Vec<(DeviceId, DeviceId)>,
}
