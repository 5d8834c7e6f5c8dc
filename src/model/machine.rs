//! What was measured on: the host, its devices and the links between them.

use super::{Endpoint, NearestNic, Nic};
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
    /// Each port of its RDMA NICs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nics: Vec<Nic>,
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
    /// The PCI address of the port that its link leads to.
    pub pcie_port: Option<String>,
    /// The window through which PCIe peers reach this device's memory.
    pub bar_bytes: Option<u64>,
    /// The MIG or compute partition mode, where the GPU is divided.
    pub partition: Option<String>,
    /// How many other processes were computing on it.
    pub other_processes: Option<u32>,
    /// What its link to host memory should carry each way: the narrowest PCIe link above it, or NVLink-C2C.
    pub nominal_host_gb_per_s: Option<f64>,
    /// What all of its NVLinks together should carry each way.
    pub nominal_nvlink_gb_per_s: Option<f64>,
    /// The board's serial number.
    pub serial: Option<String>,
    /// The version of its video BIOS.
    pub vbios: Option<String>,
    /// The processor package that it hangs from.
    pub socket: Option<u32>,
    /// The upstream ports of the PCIe switches above it, from the processor down.
    pub pcie_switches: Option<Vec<String>>,
    /// How many of its NVLinks lead to an NVSwitch.
    pub nvswitch_links: Option<u32>,
    pub nic: Option<NearestNic>,
    /// Only where its NVLinks may lead to other nodes.
    pub nvlink_domain: Option<NvlinkDomain>,
}

/// GPUs for which both of these are equal reach each other over NVLink, on whichever node they are.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct NvlinkDomain {
    /// As 32 hexadecimal digits.
    pub cluster_uuid: String,
    pub clique_id: u32,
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
            pcie_port: None,
            bar_bytes: None,
            partition: None,
            other_processes: None,
            nominal_host_gb_per_s: None,
            nominal_nvlink_gb_per_s: None,
            serial: None,
            vbios: None,
            socket: None,
            pcie_switches: None,
            nvswitch_links: None,
            nic: None,
            nvlink_domain: None,
        }
    }

    /// Its PCI address, unless the result spans several processes' views, in which addresses may repeat.
    fn unique_address(&self) -> Option<&str> {
        self.pci.as_deref().filter(|_| self.id.location().is_none())
    }

    /// Sorts by PCI address, which gives the same order on identical machines. Keeps the given order if any address is
    /// missing.
    pub fn in_pci_order(mut devices: Vec<&Self>) -> Vec<&Self> {
        if devices.iter().all(|device| device.unique_address().is_some()) {
            devices.sort_by_key(|device| &device.pci);
        }
        devices
    }

    /// The PCI address, by which a technician finds the GPU, or else its id.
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
    /// The most that the port above offers. Absent where the port is hidden or virtual.
    pub port_generation: Option<u32>,
    pub port_width: Option<u32>,
}

impl Pcie {
    /// By generation, from 1.
    pub const GT_PER_S: [f64; 7] = [2.5, 5.0, 8.0, 16.0, 32.0, 64.0, 128.0];

    pub fn gt_per_s(generation: u32) -> Option<f64> {
        Self::GT_PER_S.get(generation.checked_sub(1)? as usize).copied()
    }

    /// Each way, after the line code and before the packets' headers.
    pub fn gb_per_s(generation: u32, width: u32) -> Option<f64> {
        let efficiency = if generation < 3 { 8.0 / 10.0 } else { 128.0 / 130.0 };
        Some(Self::gt_per_s(generation)? * efficiency * f64::from(width) / 8.0)
    }

    /// The fastest that both ends can do, as far as they are known.
    pub fn best_generation(self) -> Option<u32> {
        self.max_generation.map(|own| own.min(self.port_generation.unwrap_or(own)))
    }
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
    /// What it should carry, by the width and speed that its hardware reports.
    pub nominal_gb_per_s: Option<f64>,
    /// An imported topology shows that its xGMI traffic passes through another GPU.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub indirect: bool,
}

impl Link {
    /// With nothing else known of it.
    pub fn new(from: Endpoint, to: Endpoint, class: LinkClass, lanes: Option<u32>) -> Self {
        Self { from, to, class, lanes, peer_access: None, nominal_gb_per_s: None, indirect: false }
    }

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
