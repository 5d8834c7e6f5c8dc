//! Where data starts or ends.

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use std::sync::Arc;
use strum::{Display, EnumString};

#[derive(Clone, Copy, Debug, Display, EnumString, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Vendor {
    Cuda,
    Hip,
    Cpu,
}

impl Vendor {
    pub const OF_GPUS: [Self; 2] = [Self::Cuda, Self::Hip];

    /// Its library of collectives.
    pub fn library(self) -> &'static str {
        if self == Self::Hip { "RCCL" } else { "NCCL" }
    }

    pub fn maker(self) -> &'static str {
        match self {
            Self::Cuda => "NVIDIA",
            Self::Hip => "AMD",
            Self::Cpu => "CPU",
        }
    }
}

/// A device as one process numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceId {
    pub vendor: Vendor,
    pub index: u32,
}

/// A device or host memory, as results name it. `wire` has its spelling, such as `cuda:0@node7`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
pub enum Endpoint {
    /// A GPU or a CPU core. It has a location only where two processes' devices would otherwise share a name.
    Device {
        id: DeviceId,
        location: Option<Arc<Location>>,
    },
    /// A GPU of which a file gives only some name, such as `rank:3` in a log without its list of devices.
    Unidentified(Arc<str>),
    /// All the ranks of a log that does not tell how many there were.
    UncountedRanks,
    HostMemory,
}

/// What tells apart devices that have the same number in different processes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// The host, in a result that spans several.
    pub node: Option<String>,
    /// Within one host: the process (`pong`, `rank3`) or the PCI address.
    pub tag: Option<String>,
    /// Counts from 2 among devices whose node and tag are equal too.
    pub duplicate: Option<u32>,
}

impl From<DeviceId> for Endpoint {
    fn from(id: DeviceId) -> Self {
        Self::Device { id, location: None }
    }
}

impl Endpoint {
    pub fn new(vendor: Vendor, index: u32) -> Self {
        DeviceId { vendor, index }.into()
    }

    pub fn located(id: DeviceId, location: Location) -> Self {
        Self::Device { id, location: (location != Location::default()).then(|| location.into()) }
    }

    pub fn id(&self) -> Option<DeviceId> {
        match self {
            Self::Device { id, .. } => Some(*id),
            Self::Unidentified(_) | Self::UncountedRanks | Self::HostMemory => None,
        }
    }

    pub fn location(&self) -> Option<&Location> {
        match self {
            Self::Device { location, .. } => location.as_deref(),
            Self::Unidentified(_) | Self::UncountedRanks | Self::HostMemory => None,
        }
    }

    pub fn vendor(&self) -> Option<Vendor> {
        self.id().map(|id| id.vendor)
    }

    pub fn node(&self) -> Option<&str> {
        self.location()?.node.as_deref()
    }

    pub fn is_host_memory(&self) -> bool {
        *self == Self::HostMemory
    }

    pub fn is_core(&self) -> bool {
        self.vendor() == Some(Vendor::Cpu)
    }

    pub fn is_gpu(&self) -> bool {
        !self.is_core() && !self.is_host_memory()
    }
}
