//! What was measured on: the host, its devices and the links between them.

use super::Endpoint;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::collections::BTreeMap;
use strum::Display;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Host {
    pub name: Option<String>,
    /// When the run began, in RFC 3339.
    pub started: Option<String>,
    pub kernel: Option<String>,
    pub cpu: Option<String>,
    /// Versions of drivers and libraries, by name.
    pub drivers: BTreeMap<String, String>,
    /// The variables that can change a result, from a fixed list.
    pub environment: BTreeMap<String, String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Device {
    /// `cuda:0`, `hip:1` or `cpu:3`, with `@` and a place after it where two devices would share a name.
    pub id: Endpoint,
    pub name: String,
    /// The full PCI address, in lower case: `0000:18:00.0`.
    pub pci: Option<String>,
    pub uuid: Option<String>,
    /// `sm_90`, `gfx942` or the like.
    pub architecture: Option<String>,
    pub memory_bytes: Option<u64>,
    pub numa_node: Option<u32>,
    pub pcie: Option<Pcie>,
    /// The window through which PCIe peers reach this device's memory.
    pub bar_bytes: Option<u64>,
    /// The MIG or compute partition mode, where the GPU is divided.
    pub partition: Option<String>,
    /// How many other processes were computing on it.
    pub other_processes: Option<u32>,
}

impl Device {
    /// With nothing known of it yet.
    pub fn new(id: Endpoint) -> Self {
        Self {
            id,
            name: String::new(),
            pci: None,
            uuid: None,
            architecture: None,
            memory_bytes: None,
            numa_node: None,
            pcie: None,
            bar_bytes: None,
            partition: None,
            other_processes: None,
        }
    }

    /// Its PCI address, unless the result spans several processes' views, in which addresses may repeat.
    fn unique_address(&self) -> Option<&str> {
        self.pci.as_deref().filter(|_| self.id.location().is_none())
    }

    /// The order that is the same on machines that are built alike. Without every address, the order given.
    pub fn in_pci_order(mut devices: Vec<&Self>) -> Vec<&Self> {
        if devices.iter().all(|device| device.unique_address().is_some()) {
            devices.sort_by_key(|device| &device.pci);
        }
        devices
    }

    /// What to look for in the machine.
    pub fn address_or_id(&self) -> String {
        self.unique_address().map_or_else(|| self.id.to_string(), String::from)
    }
}

#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pcie {
    pub generation: Option<u32>,
    pub max_generation: Option<u32>,
    pub width: Option<u32>,
    pub max_width: Option<u32>,
}

/// One direction of the connection between two GPUs.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub from: Endpoint,
    pub to: Endpoint,
    pub class: LinkClass,
    /// Bonded NVLinks, or the width of xGMI or PCIe.
    pub lanes: Option<u32>,
    /// Whether the driver grants peer access, which is no proof that it works.
    pub peer_access: Option<bool>,
}

impl Link {
    pub fn kind(&self) -> LinkKind {
        LinkKind { class: self.class, lanes: self.lanes }
    }
}

/// Links of one kind should be equally fast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LinkKind {
    pub class: LinkClass,
    pub lanes: Option<u32>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Display,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum LinkClass {
    Nvlink,
    Xgmi,
    PcieSwitch,
    PcieHost,
    CrossSocket,
    Unknown,
}

impl LinkClass {
    /// A link made for GPU-to-GPU traffic, where peer access is expected and reads are as good as writes.
    pub fn is_fabric(self) -> bool {
        matches!(self, Self::Nvlink | Self::Xgmi)
    }
}
