//! The class and width of the way from one GPU to another.

use super::gpu::{Gpu, is_nvidia};
use super::nvml::{NvmlReport, Port};
use super::pci::Function;
use crate::model::{Link, LinkClass};

/// An ordered pair of GPUs and what joins them.
pub struct Pair<'a> {
    pub from: &'a Gpu,
    pub to: &'a Gpu,
    pub class: LinkClass,
    pub lanes: Option<u32>,
}

/// What the machine as a whole adds to its GPUs' own facts.
pub struct Surroundings<'a> {
    pub nvml: Option<&'a NvmlReport>,
    pub nvswitch_on_bus: bool,
    pub several_numa_nodes: bool,
}

impl<'a> Pair<'a> {
    pub fn all(gpus: &'a [Gpu], around: &Surroundings) -> Vec<Self> {
        let pairs = gpus.iter().flat_map(|from| gpus.iter().map(move |to| (from, to)));
        pairs.filter(|(from, to)| from.id() != to.id()).map(|(from, to)| Self::classify(from, to, around)).collect()
    }

    fn classify(from: &'a Gpu, to: &'a Gpu, around: &Surroundings) -> Self {
        let xgmi = from.node.as_ref().zip(to.node.as_ref()).and_then(|(ours, theirs)| ours.xgmi_to(theirs));
        let whole_but_unasked = |gpu: &Gpu| is_nvidia(&gpu.device) && gpu.card.is_none() && gpu.mig_profile().is_none();
        let (class, lanes) = if let Some(xgmi) = xgmi {
            (LinkClass::Xgmi, xgmi.links)
        } else if from.shares_package(to) {
            (LinkClass::Unknown, None)
        } else if let Some(links) = nvlinks(from, to) {
            (LinkClass::Nvlink, Some(links))
        } else if around.nvswitch_on_bus && whole_but_unasked(from) && whole_but_unasked(to) {
            (LinkClass::Nvlink, None)
        } else {
            (pcie_class(from, to, around), pcie_width(from, to))
        };
        Self { from, to, class, lanes }
    }

    pub fn link(&self) -> Link {
        let Self { from, to, class, lanes } = *self;
        Link { from: from.id().clone(), to: to.id().clone(), class, lanes, peer_access: None }
    }

    pub fn over_pcie(&self) -> bool {
        !self.class.is_fabric() && !self.from.shares_package(self.to)
    }

    /// The bridges that traffic climbs from `from` before it turns towards `to`.
    pub fn bridges_climbed(&self) -> &'a [Function] {
        &self.from.bridges().unwrap_or_default()[shared_bridges(self.from, self.to).len()..]
    }
}

fn nvlinks(from: &Gpu, to: &Gpu) -> Option<u32> {
    let count = |gpu: &Gpu, end| Some(gpu.card.as_ref()?.nvlinks.iter().filter(|&&port| port == end).count() as u32);
    let direct = to.address.and_then(|address| count(from, Port::Device(address))).unwrap_or(0);
    let switched = count(from, Port::Switch)?.min(count(to, Port::Switch).unwrap_or(0));
    Some(direct + switched).filter(|&links| links > 0)
}

/// From the root port down to the switch at which the two part.
fn shared_bridges<'a>(from: &'a Gpu, to: &Gpu) -> &'a [Function] {
    let ours = from.bridges().unwrap_or_default();
    let theirs = to.bridges().unwrap_or_default();
    &ours[..ours.iter().zip(theirs).take_while(|(ours, theirs)| ours == theirs).count()]
}

fn pcie_class(from: &Gpu, to: &Gpu, around: &Surroundings) -> LinkClass {
    if !shared_bridges(from, to).is_empty() {
        return LinkClass::PcieSwitch;
    }
    let placed = from.bridges().is_some() && to.bridges().is_some();
    let homes = from.socket.zip(to.socket).or(from.device.numa_node.zip(to.device.numa_node));
    match homes.map(|(ours, theirs)| ours == theirs) {
        Some(false) => LinkClass::CrossSocket,
        Some(true) if placed => LinkClass::PcieHost,
        None if placed && !around.several_numa_nodes => LinkClass::PcieHost,
        _ => around.nvml.and_then(|nvml| nvml.pcie_class(&from.device, &to.device)).unwrap_or(LinkClass::Unknown),
    }
}

/// The narrowest link that the traffic crosses.
fn pcie_width(from: &Gpu, to: &Gpu) -> Option<u32> {
    let shared = shared_bridges(from, to);
    let narrowest = |gpu: &Gpu| {
        let crossed = gpu.hops().into_iter().filter(|hop| shared.iter().all(|bridge| bridge.address != hop.lower_end));
        crossed.filter_map(|hop| hop.working_width).min()
    };
    Some(narrowest(from)?.min(narrowest(to)?))
}
