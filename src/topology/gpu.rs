//! One GPU, with what each source says of it.

use super::address::Address;
use super::nvml::{NvlinkPort, NvmlGpu};
use super::pci::{self, BusPosition, Hop};
use super::{kfd, sysfs};
use crate::model::{Device, Endpoint, Pcie, Vendor};
use std::path::Path;

pub struct GpuSources {
    pub device: Device,
    pub address: Option<Address>,
    pub position: Option<BusPosition>,
    pub kfd: Option<kfd::Node>,
    pub nvml: Option<NvmlGpu>,
    pub iommu_mode: Option<String>,
}

impl GpuSources {
    pub fn gather(root: &Path, device: &Device, nodes: &[kfd::Node], card: Option<NvmlGpu>) -> Self {
        let stated = device.pci.as_deref().and_then(Address::parse);
        let node = node_of(device, stated, nodes).cloned();
        let address = stated.or(node.as_ref().map(|node| node.address));
        let position = address.and_then(|address| BusPosition::find(root, address));
        let iommu_mode = position.as_ref().and_then(|position| position.function.iommu_mode(root));
        let mut gpu = Self { device: device.clone(), address, position, kfd: node, nvml: card, iommu_mode };
        gpu.device = gpu.described(nodes);
        gpu.device.socket = gpu.device.numa_node.and_then(|node| pci::socket(root, node));
        gpu
    }

    /// The device as results describe it: what the runtime reported, and the rest from whichever source has it.
    fn described(&self, nodes: &[kfd::Node]) -> Device {
        let device = self.device.clone();
        let node = self.kfd.as_ref();
        let card = self.nvml.as_ref();
        let function = self.position.as_ref().map(|position| &position.function);
        let video_memory = || sysfs::number(function?.folder.join("mem_info_vram_total"));
        let to_switch = self.ports().iter().filter(|&&port| port == NvlinkPort::Switch).count();
        Device {
            pci: self.address.map(|address| address.to_string()),
            uuid: device.uuid.or_else(|| node?.uuid.clone()),
            architecture: device.architecture.or_else(|| node?.architecture.clone()),
            memory_bytes: device.memory_bytes.or_else(|| node?.memory_bytes).or_else(video_memory),
            numa_node: function.and_then(|function| function.numa_node()).or_else(|| node?.numa_node),
            pcie: self.hops().first().map(|hop| hop.state).filter(|&state| state != Pcie::default()),
            pcie_port: self.hops().first().and_then(|hop| hop.upper_end).map(|port| port.to_string()),
            bar_bytes: card.and_then(|card| card.bar_bytes).or_else(|| function?.bar_bytes()),
            partition: self.mig_profile().or_else(|| self.compute_partition(nodes)),
            nominal_host_gb_per_s: card.and_then(|card| card.c2c_gb_per_s).or_else(|| narrowest(self.hops())),
            nominal_nvlink_gb_per_s: card.and_then(|card| Some(card.nvlink_gb_per_s? * self.nominal_nvlinks() as f64)),
            other_processes: card.and_then(|card| card.other_processes).or_else(|| node?.other_processes),
            serial: card.and_then(|card| card.serial.clone()).or_else(|| function?.attribute("serial_number")),
            vbios: card.and_then(|card| card.vbios.clone()).or_else(|| function?.attribute("vbios_version")),
            pcie_switches: self.position.as_ref().and_then(BusPosition::switches).filter(|above| !above.is_empty()),
            nvswitch_links: (!self.ports().is_empty()).then_some(to_switch as u32),
            nvlink_domain: card.and_then(|card| card.nvlink_domain.clone()),
            ..device
        }
    }

    /// From the name that CUDA gives a slice, such as `NVIDIA A100-SXM4-40GB MIG 1g.5gb`.
    pub fn mig_profile(&self) -> Option<String> {
        let named = self.device.name.split_once(" MIG ").map(|(_, profile)| format!("MIG {profile}"));
        named.or_else(|| self.nvml.as_ref()?.mig.then(|| "MIG".into()))
    }

    fn compute_partition(&self, nodes: &[kfd::Node]) -> Option<String> {
        if let Some(mode) =
            self.position.as_ref().and_then(|position| position.function.attribute("current_compute_partition"))
        {
            return Some(mode).filter(|mode| !matches!(mode.as_str(), "SPX" | "UNKNOWN"));
        }
        let package = self.kfd.as_ref()?.address.package();
        let parts = nodes.iter().filter(|node| node.address.package() == package).count();
        (parts > 1).then(|| format!("1 of {parts}"))
    }

    /// The PCIe links above it. Without sysfs, or where a hypervisor blanks it, NVML still knows the first.
    pub fn hops(&self) -> Vec<Hop> {
        let in_sysfs =
            self.position.as_ref().map(|position| &position.hops).filter(|hops| hops[0].state.width.is_some());
        let from_nvml = || {
            let state = self.nvml.as_ref()?.pcie;
            Some(vec![Hop { lower_end: self.address?, state, working_width: state.width, upper_end: None }])
        };
        in_sysfs.cloned().or_else(from_nvml).unwrap_or_default()
    }

    pub fn ports(&self) -> &[NvlinkPort] {
        self.nvml.as_ref().map_or(&[], |card| &card.nvlinks)
    }

    pub fn nvlinks_up(&self) -> usize {
        self.ports().iter().filter(|&&port| port != NvlinkPort::Down).count()
    }

    /// How many NVLinks it should have on NVSwitch: all of its ports, except on the models cut down for export.
    pub fn switch_ports(&self) -> usize {
        let is_cut_down = ["A800", "H800"].iter().any(|model| self.device.name.contains(model));
        if is_cut_down { self.ports().len().min(8) } else { self.ports().len() }
    }

    pub fn is_on_nvswitch(&self) -> bool {
        self.ports().contains(&NvlinkPort::Switch)
    }

    pub fn nominal_nvlinks(&self) -> usize {
        self.nvlinks_up().max(if self.is_on_nvswitch() { self.switch_ports() } else { 0 })
    }

    pub fn bridges(&self) -> Option<&[pci::Function]> {
        self.position.as_ref()?.bridges.as_deref()
    }

    pub fn id(&self) -> &Endpoint {
        &self.device.id
    }

    /// Whether the two are slices or partitions of one GPU.
    pub fn shares_package(&self, other: &Self) -> bool {
        self.address.zip(other.address).is_some_and(|(ours, theirs)| ours.package() == theirs.package())
    }
}

/// The nominal rate of the slowest of some links.
pub fn narrowest(hops: impl IntoIterator<Item = Hop>) -> Option<f64> {
    hops.into_iter().filter_map(|hop| hop.nominal_gb_per_s()).reduce(f64::min)
}

pub fn is_nvidia(device: &Device) -> bool {
    device.id.vendor() == Some(Vendor::Cuda)
}

/// The device's KFD node. It is found by address first, because the partitions of one GPU may share a UUID.
fn node_of<'a>(device: &Device, address: Option<Address>, nodes: &'a [kfd::Node]) -> Option<&'a kfd::Node> {
    let by_address = nodes.iter().find(|node| Some(node.address) == address);
    by_address.or_else(|| nodes.iter().find(|node| node.uuid.is_some() && node.uuid == device.uuid))
}

/// The GPUs that a tree shows, numbered as their runtimes do when nothing is hidden or reordered:
/// NVIDIA's by address, and AMD's as its driver lists them.
pub fn in_tree(root: &Path) -> Vec<Device> {
    let functions = pci::functions(root);
    let on_bus = |vendor| -> Vec<_> {
        let gpus = functions.iter().filter(|function| function.is_gpu_of(vendor));
        gpus.map(|gpu| (gpu.address, gpu.id("device").unwrap_or(0))).collect()
    };
    let nodes: Vec<_> = kfd::gpus(root).iter().map(|node| (node.address, node.device_id)).collect();
    let amd = if nodes.is_empty() { on_bus(pci::AMD) } else { nodes };
    let mut devices = Vec::new();
    for (runtime, vendor, gpus) in [(Vendor::Cuda, pci::NVIDIA, on_bus(pci::NVIDIA)), (Vendor::Hip, pci::AMD, amd)] {
        for (index, (address, model)) in gpus.into_iter().enumerate() {
            let product =
                BusPosition::find(root, address).and_then(|position| position.function.attribute("product_name"));
            let name = product.unwrap_or_else(|| format!("{} GPU {vendor:04x}:{model:04x}", runtime.maker()));
            let pci = Some(address.to_string());
            devices.push(Device { name, pci, ..Device::new(Endpoint::new(runtime, index as u32)) });
        }
    }
    devices
}
