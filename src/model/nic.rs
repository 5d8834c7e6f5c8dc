//! RDMA NICs: InfiniBand, RoCE and the like.

use super::{LinkClass, Pcie};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use strum::Display;

/// One port of an RDMA NIC.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Nic {
    /// The kernel's name, such as `mlx5_3`.
    pub name: String,
    pub port: u32,
    pub state: PortState,
    /// The rate that the port reports, in gigabits a second. Absent while it is down.
    pub gbit_per_s: Option<f64>,
    /// `InfiniBand`, or `Ethernet` for RoCE and iWARP.
    pub link_layer: Option<String>,
    pub pci: Option<String>,
    pub numa_node: Option<u32>,
    pub pcie: Option<Pcie>,
}

/// Only an active port carries data. One in `init` has a link, and waits for the subnet manager.
#[derive(Clone, Copy, Debug, Display, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum PortState {
    Down,
    Init,
    Armed,
    Active,
    Unknown,
}

/// The NIC with the shortest PCIe path to a GPU. NCCL and RCCL prefer it, unless they are told otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NearestNic {
    pub name: String,
    pub port: u32,
    pub path: LinkClass,
}

/// `mlx5_3`, or `mlx4_0:2` for a port after the first, as `NCCL_IB_HCA` spells it.
fn label(name: &str, port: u32) -> String {
    if port > 1 { format!("{name}:{port}") } else { name.into() }
}

impl Nic {
    pub fn label(&self) -> String {
        label(&self.name, self.port)
    }
}

impl NearestNic {
    pub fn label(&self) -> String {
        label(&self.name, self.port)
    }
}
