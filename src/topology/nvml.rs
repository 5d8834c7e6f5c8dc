//! What NVIDIA's management library knows, as plain data. Any one query may be refused.

use super::address::Address;
use super::pci::{BusPosition, Function};
use crate::backend::nvml::{field, nvlink_domain};
use crate::model::{Device, Endpoint, LinkClass, NvlinkDomain, Pcie};
use itertools::Itertools;
use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::{ComputeMode, TopologyLevel};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::sys_exports::field_id::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

/// NVML's own bound; a GPU refuses the numbers beyond its last port.
const MOST_NVLINKS: u32 = 36;
const NVLINK_ASLEEP: u64 = 2;
/// NVLink's data rates are multiples of this from its second generation on. NVML adds the line code to them.
const NVLINK_STEP_GB_PER_S: f64 = 25.0;

/// What NVML said of the devices that it was asked about.
#[derive(Serialize, Deserialize)]
pub struct NvmlReport {
    pub(super) driver: Option<String>,
    cards: BTreeMap<Endpoint, NvmlGpu>,
    /// The class of the way over PCIe, where sysfs cannot show it.
    pcie_classes: Vec<(Endpoint, Endpoint, LinkClass)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NvmlGpu {
    pub pcie: Pcie,
    pub bar_bytes: Option<u64>,
    pub mig: bool,
    /// Only one process at a time may use it.
    pub exclusive: bool,
    pub other_processes: Option<u32>,
    /// Read only where there is a second GPU to reach.
    pub nvlinks: Vec<NvlinkPort>,
    pub nvlink_domain: Option<NvlinkDomain>,
    /// Of one NVLink, each way.
    pub nvlink_gb_per_s: Option<f64>,
    /// Of all the links that join it to a Grace processor, each way.
    pub c2c_gb_per_s: Option<f64>,
    pub is_confidential: bool,
    pub serial: Option<String>,
    pub vbios: Option<String>,
}

/// Where one NVLink leads.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum NvlinkPort {
    Down,
    /// An NVSwitch, or something that a hypervisor hides, which NCCL also takes for a switch.
    Switch,
    Device(Address),
}

impl NvmlReport {
    /// Call it in a child process: a broken driver can hang or crash the caller.
    pub fn ask(root: &Path, devices: &[Device]) -> Result<Self, String> {
        let library = NvmlLibrary::open()?;
        let card = |device: &Device| Some((device.id.clone(), library.card(root, device, devices)?));
        let is_placed = |device: &Device| {
            let position = BusPosition::of(root, device.pci.as_deref());
            position.is_some_and(|position| position.bridges.is_some() && position.function.numa_node().is_some())
        };
        let unplaced = devices.iter().array_combinations().filter(|[one, other]| !is_placed(one) || !is_placed(other));
        let class =
            |[one, other]: [&Device; 2]| Some((one.id.clone(), other.id.clone(), library.pcie_class(one, other)?));
        Ok(Self {
            driver: library.0.sys_driver_version().ok(),
            cards: devices.iter().filter_map(card).collect(),
            pcie_classes: unplaced.filter_map(class).collect(),
        })
    }

    pub(super) fn card(&self, device: &Device) -> Option<&NvmlGpu> {
        self.cards.get(&device.id)
    }

    pub(super) fn pcie_class(&self, from: &Device, to: &Device) -> Option<LinkClass> {
        let joins = |one, other| [(one, other), (other, one)].contains(&(&from.id, &to.id));
        self.pcie_classes.iter().find(|(one, other, _)| joins(one, other)).map(|&(.., class)| class)
    }
}

pub(super) struct NvmlLibrary(Nvml);

impl NvmlLibrary {
    pub fn open() -> Result<Self, String> {
        Nvml::init().map(Self).map_err(|error| match error {
            NvmlError::LibloadingError(_) => "libnvidia-ml.so.1 could not be loaded".into(),
            other => format!("NVML did not start: {other}"),
        })
    }

    /// The whole GPU, also for a MIG slice, which has its parent's address and a UUID of its own.
    pub fn handle(&self, device: &Device) -> Option<nvml_wrapper::Device<'_>> {
        let by_address = device.pci.as_deref().and_then(|pci| self.0.device_by_pci_bus_id(pci).ok());
        by_address.or_else(|| self.0.device_by_uuid(device.uuid.as_deref()?).ok())
    }

    fn card(&self, root: &Path, device: &Device, all: &[Device]) -> Option<NvmlGpu> {
        let gpu = self.handle(device)?;
        let mig = gpu.mig_mode().is_ok_and(|mode| mode.current != 0);
        let nvlink_domain = nvlink_domain(&gpu).filter(|_| !mig);
        let nvlinks =
            if all.len() > 1 && !mig || nvlink_domain.is_some() { self.ports(root, &gpu) } else { Vec::new() };
        Some(NvmlGpu {
            pcie: Pcie {
                generation: gpu.current_pcie_link_gen().ok(),
                max_generation: gpu.max_pcie_link_gen().ok(),
                width: gpu.current_pcie_link_width().ok(),
                max_width: gpu.max_pcie_link_width().ok(),
                ..Pcie::default()
            },
            bar_bytes: gpu.bar1_memory_info().ok().map(|bar| bar.total).filter(|&bytes| bytes > 0),
            mig,
            exclusive: gpu.compute_mode().is_ok_and(|mode| mode == ComputeMode::ExclusiveProcess),
            other_processes: if mig { self.processes_in_slice(device) } else { self.other_processes(&gpu) },
            nvlink_gb_per_s: nvlinks
                .iter()
                .position(|&port| port != NvlinkPort::Down)
                .and_then(|up| nvlink_rate(&gpu, up)),
            nvlinks,
            nvlink_domain,
            c2c_gb_per_s: c2c_rate(&gpu),
            is_confidential: gpu.is_cc_enabled().unwrap_or(false),
            serial: gpu.serial().ok().filter(|serial| !serial.is_empty()),
            vbios: gpu.vbios_version().ok().filter(|version| !version.is_empty()),
        })
    }

    /// Where each NVLink leads. A far end that is no known device is taken for a switch, since the wrapper's
    /// `remote_device_type` always answers Unknown.
    fn ports(&self, root: &Path, gpu: &nvml_wrapper::Device) -> Vec<NvlinkPort> {
        let switched = field(gpu, NVML_FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT, 0) > Some(0);
        let is_device = |address: &Address| match Function::find(root, *address) {
            Some(function) => !function.is_nvswitch(),
            None => self.0.device_by_pci_bus_id(address.to_string()).is_ok(),
        };
        let far_end = |number| {
            let remote = gpu.link_wrapper_for(number).remote_pci_info().ok();
            let address = remote.and_then(|remote| Address::parse(&remote.bus_id));
            address.filter(is_device).map_or(NvlinkPort::Switch, NvlinkPort::Device)
        };
        let port = |(number, is_up)| match is_up {
            false => NvlinkPort::Down,
            true if switched => NvlinkPort::Switch,
            true => far_end(number),
        };
        nvlink_states(gpu).into_iter().map(port).collect()
    }

    fn processes_in_slice(&self, device: &Device) -> Option<u32> {
        let (_, digits) = device.uuid.as_deref()?.split_once('-')?;
        self.other_processes(&self.0.device_by_uuid(format!("MIG-{digits}")).ok()?)
    }

    fn other_processes(&self, gpu: &nvml_wrapper::Device) -> Option<u32> {
        let is_mps_server = |pid| self.0.sys_process_name(pid, 256).is_ok_and(|name| name.contains("nvidia-cuda-mps"));
        let pids = gpu.running_compute_processes().ok()?.into_iter().map(|process| process.pid);
        Some(pids.filter(|&pid| pid != std::process::id() && !is_mps_server(pid)).count() as u32)
    }

    fn pcie_class(&self, from: &Device, to: &Device) -> Option<LinkClass> {
        Some(match self.handle(from)?.topology_common_ancestor(self.handle(to)?).ok()? {
            TopologyLevel::Internal | TopologyLevel::Single | TopologyLevel::Multiple => LinkClass::PcieSwitch,
            TopologyLevel::HostBridge | TopologyLevel::Node => LinkClass::PcieHost,
            TopologyLevel::System => LinkClass::CrossSocket,
        })
    }
}

/// Each port's number, and whether its link is up. One that sleeps to save power is up.
pub(super) fn nvlink_states(gpu: &nvml_wrapper::Device) -> Vec<(u32, bool)> {
    let states = (0..MOST_NVLINKS).map(|number| (number, gpu.link_wrapper_for(number).is_active()));
    let states = states.take_while(|(_, state)| !matches!(state, Err(NvmlError::InvalidArg)));
    let port = |(number, state)| match state {
        Ok(true) => Some((number, true)),
        Ok(false) | Err(NvmlError::UnexpectedVariant(_)) => {
            Some((number, field(gpu, NVML_FI_DEV_NVLINK_GET_STATE, number) == Some(NVLINK_ASLEEP)))
        }
        Err(_) => None,
    };
    states.filter_map(port).collect()
}

fn gb_per_s(mb_per_s: Option<u64>) -> Option<f64> {
    mb_per_s.filter(|&rate| rate > 0).map(|rate| rate as f64 / 1000.0)
}

fn nvlink_rate(gpu: &nvml_wrapper::Device, link: usize) -> Option<f64> {
    let common = gb_per_s(field(gpu, NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON, 0));
    let raw = common.or_else(|| gb_per_s(field(gpu, NVML_FI_DEV_NVLINK_GET_SPEED, link as u32)))?;
    Some(if raw < NVLINK_STEP_GB_PER_S { raw } else { raw - raw % NVLINK_STEP_GB_PER_S })
}

fn c2c_rate(gpu: &nvml_wrapper::Device) -> Option<f64> {
    let links = field(gpu, NVML_FI_DEV_C2C_LINK_COUNT, 0)?;
    gb_per_s(field(gpu, NVML_FI_DEV_C2C_LINK_GET_MAX_BW, 0)?.checked_mul(links))
}
