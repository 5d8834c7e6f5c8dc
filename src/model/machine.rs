//! What was measured on: the host, its devices and the links between them.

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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Device {
    /// `cuda:0`, `hip:1` or `cpu:3`, with `@` and a place after it where two devices would share a name.
    pub id: String,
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
    pub fn is_gpu(&self) -> bool {
        !Self::is_core(&self.id)
    }

    pub fn is_core(id: &str) -> bool {
        id.starts_with("cpu:")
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
    pub from: String,
    pub to: String,
    pub class: LinkClass,
    /// Bonded NVLinks, or the width of xGMI or PCIe.
    pub lanes: Option<u32>,
    /// Whether the driver grants peer access, which is no proof that it works.
    pub peer_access: Option<bool>,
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
