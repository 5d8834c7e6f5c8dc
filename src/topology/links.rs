//! The class and width of the path from one GPU to another.

use super::gpu::{GpuSources, is_nvidia, narrowest};
use super::nvml::{NvlinkPort, NvmlReport};
use super::pci::{Function, Hop};
use crate::model::{Link, LinkClass};

/// An ordered pair of GPUs and what joins them.
pub struct Pair<'a> {
    pub from: &'a GpuSources,
    pub to: &'a GpuSources,
    pub class: LinkClass,
    pub lanes: Option<u32>,
    nominal_gb_per_s: Option<f64>,
}

/// What the machine as a whole adds to its GPUs' own facts.
pub struct MachineFacts<'a> {
    pub nvml: Option<&'a NvmlReport>,
    pub nvswitch_on_bus: bool,
    pub several_numa_nodes: bool,
}

impl<'a> Pair<'a> {
    pub fn all(gpus: &'a [GpuSources], machine: &MachineFacts) -> Vec<Self> {
        let pairs = gpus.iter().flat_map(|from| gpus.iter().map(move |to| (from, to)));
        pairs.filter(|(from, to)| from.id() != to.id()).map(|(from, to)| Self::classify(from, to, machine)).collect()
    }

    fn classify(from: &'a GpuSources, to: &'a GpuSources, machine: &MachineFacts) -> Self {
        let xgmi = from.kfd.as_ref().zip(to.kfd.as_ref()).and_then(|(ours, theirs)| ours.xgmi_to(theirs));
        let whole_but_unasked =
            |gpu: &GpuSources| is_nvidia(&gpu.device) && gpu.nvml.is_none() && gpu.mig_profile().is_none();
        let (class, lanes, nominal_gb_per_s) = if let Some(xgmi) = xgmi {
            (LinkClass::Xgmi, xgmi.links, xgmi.gb_per_s)
        } else if from.shares_package(to) {
            (LinkClass::Unknown, None, None)
        } else if let Some(links) = nvlinks(from, to) {
            (LinkClass::Nvlink, Some(links), nvlink_rate(from, to, links))
        } else if machine.nvswitch_on_bus && machine.nvml.is_none() && whole_but_unasked(from) && whole_but_unasked(to)
        {
            (LinkClass::Nvlink, None, None)
        } else {
            let ends = [crossed(from, to), crossed(to, from)];
            let widths = ends.iter().map(|hops| hops.iter().filter_map(|hop| hop.working_width).min());
            let rate = ends.clone().map(narrowest);
            (pcie_class(from, to, machine), widths.min().flatten(), rate[0].zip(rate[1]).map(|(a, b)| a.min(b)))
        };
        Self { from, to, class, lanes, nominal_gb_per_s }
    }

    pub fn link(&self) -> Link {
        let Self { from, to, class, lanes, nominal_gb_per_s } = *self;
        Link { nominal_gb_per_s, ..Link::new(from.id().clone(), to.id().clone(), class, lanes) }
    }

    pub fn over_pcie(&self) -> bool {
        !self.class.is_fabric() && !self.from.shares_package(self.to)
    }

    /// The bridges that traffic climbs from `from` before it turns towards `to`.
    pub fn bridges_climbed(&self) -> &'a [Function] {
        &self.from.bridges().unwrap_or_default()[shared_bridges(self.from, self.to).len()..]
    }
}

/// How many NVLinks join the two, directly or through switches.
fn nvlinks(from: &GpuSources, to: &GpuSources) -> Option<u32> {
    let count = |gpu: &GpuSources, end| gpu.ports().iter().filter(|&&port| port == end).count() as u32;
    let direct = to.address.map_or(0, |address| count(from, NvlinkPort::Device(address)));
    let switched = count(from, NvlinkPort::Switch).min(count(to, NvlinkPort::Switch));
    Some(direct + switched).filter(|&links| links > 0)
}

/// The nominal rate in GB/s. Through a switch, a pair should have every link of both GPUs.
fn nvlink_rate(from: &GpuSources, to: &GpuSources, links: u32) -> Option<f64> {
    let links = if from.is_on_nvswitch() { from.nominal_nvlinks().min(to.nominal_nvlinks()) } else { links as usize };
    Some(from.nvml.as_ref()?.nvlink_gb_per_s? * links as f64)
}

/// Where a GPU or a NIC is attached to the host.
#[derive(Clone, Copy)]
pub struct Attachment<'a> {
    /// From the root port down.
    pub bridges: Option<&'a [Function]>,
    pub numa_node: Option<u32>,
    pub socket: Option<u32>,
}

impl<'a> Attachment<'a> {
    fn of(gpu: &'a GpuSources) -> Self {
        Self { bridges: gpu.bridges(), numa_node: gpu.device.numa_node, socket: gpu.device.socket }
    }

    /// From the root port down to the switch at which the two part.
    pub fn shared_bridges(&self, other: &Attachment) -> &'a [Function] {
        let ours = self.bridges.unwrap_or_default();
        let theirs = other.bridges.unwrap_or_default();
        &ours[..ours.iter().zip(theirs).take_while(|(ours, theirs)| ours == theirs).count()]
    }

    /// The class of the PCIe path between the two, where sysfs tells it.
    pub fn class_to(&self, other: &Attachment, several_numa_nodes: bool) -> Option<LinkClass> {
        if !self.shared_bridges(other).is_empty() {
            return Some(LinkClass::PcieSwitch);
        }
        let placed = self.bridges.is_some() && other.bridges.is_some();
        let homes = self.socket.zip(other.socket).or(self.numa_node.zip(other.numa_node));
        match homes.map(|(ours, theirs)| ours == theirs) {
            Some(false) => Some(LinkClass::CrossSocket),
            Some(true) if placed => Some(LinkClass::PcieHost),
            None if placed && !several_numa_nodes => Some(LinkClass::PcieHost),
            _ => None,
        }
    }
}

fn shared_bridges<'a>(from: &'a GpuSources, to: &GpuSources) -> &'a [Function] {
    Attachment::of(from).shared_bridges(&Attachment::of(to))
}

fn pcie_class(from: &GpuSources, to: &GpuSources, machine: &MachineFacts) -> LinkClass {
    let in_sysfs = Attachment::of(from).class_to(&Attachment::of(to), machine.several_numa_nodes);
    in_sysfs.or_else(|| machine.nvml?.pcie_class(&from.device, &to.device)).unwrap_or(LinkClass::Unknown)
}

/// The PCIe links that traffic to `other` crosses on the side of `gpu`.
fn crossed(gpu: &GpuSources, other: &GpuSources) -> Vec<Hop> {
    let shared = shared_bridges(gpu, other);
    gpu.hops().into_iter().filter(|hop| shared.iter().all(|bridge| bridge.address != hop.lower_end)).collect()
}
