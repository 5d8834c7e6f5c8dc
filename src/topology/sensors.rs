//! Reading a GPU's error counters and sensors, from NVML and sysfs.

use super::amd_metrics::Throttlers;
use super::gpu::is_nvidia;
use super::nvml::{NvmlLibrary, nvlink_states};
use super::pci::{BusPosition, Function};
use super::sysfs;
use crate::backend::nvml::{fabric_state, field};
use crate::model::{Count, Counter, Device, Health, LinkRise, Throttle};
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{EccCounter, MemoryError, TemperatureSensor};
use nvml_wrapper::enum_wrappers::nv_link::ErrorCounter;
use nvml_wrapper::sys_exports::field_id::*;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Instant;

const OF_ANY_GPU: [Counter; 4] =
    [Counter::EccUncorrectable, Counter::PcieFatal, Counter::PcieCorrectable, Counter::PcieReplay];
const OF_NVLINK: [Counter; 3] = [Counter::NvlinkRecovery, Counter::NvlinkReplay, Counter::NvlinkCrc];
const OF_XGMI: [Counter; 2] = [Counter::XgmiUncorrectable, Counter::XgmiCorrectable];

const THROTTLES: [(ThrottleReasons, Throttle); 4] = [
    (ThrottleReasons::SW_THERMAL_SLOWDOWN.union(ThrottleReasons::HW_THERMAL_SLOWDOWN), Throttle::Thermal),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, Throttle::PowerBrake),
    (ThrottleReasons::HW_SLOWDOWN, Throttle::HardwareSlowdown),
    (ThrottleReasons::SW_POWER_CAP, Throttle::PowerCap),
];

/// The counters that a GPU should have. `on_fabric` is whether NVLink or xGMI joins it to another.
pub fn expected_counters(device: &Device, on_fabric: bool) -> Vec<Counter> {
    let of_fabric: &[_] = if is_nvidia(device) { &OF_NVLINK } else { &OF_XGMI };
    OF_ANY_GPU.iter().chain(of_fabric.iter().filter(|_| on_fabric)).copied().collect()
}

/// NVML, where it starts. A broken driver can hang or crash the caller.
pub struct SensorLibrary(Option<NvmlLibrary>);

impl SensorLibrary {
    pub fn open<'a>(mut devices: impl Iterator<Item = &'a Device>) -> Self {
        Self(devices.any(is_nvidia).then(NvmlLibrary::open).and_then(Result::ok))
    }
}

/// A counter's value on each NVLink, or its only one under `None`.
type Values = BTreeMap<Option<u32>, u64>;

pub struct Sensors<'a> {
    nvml: Option<nvml_wrapper::Device<'a>>,
    function: Option<Function>,
    /// The card's end of its PCIe link, and then the port's.
    link_ends: Vec<Function>,
    nvlinks: Vec<u32>,
    /// At the last sample.
    amd_throttlers: Option<Throttlers>,
    since: Instant,
    counted: BTreeMap<Counter, Values>,
    /// What has been seen since then.
    health: Health,
}

/// The number after `label` in a file of labelled lines.
fn labelled(function: &Function, attribute: &str, label: &str) -> Option<u64> {
    function.attribute(attribute)?.lines().find_map(|line| line.strip_prefix(label)?.trim().parse().ok())
}

impl<'a> Sensors<'a> {
    /// Takes the first reading. `unread` names the GPU and its counters.
    pub fn start(root: &Path, library: &'a SensorLibrary, device: &Device, unread: Health) -> Self {
        let nvml = library.0.as_ref().filter(|_| is_nvidia(device)).and_then(|library| library.handle(device));
        let position = BusPosition::of(root, device.pci.as_deref());
        let ends = position
            .iter()
            .flat_map(|position| [Some(position.hops[0].lower_end), position.hops[0].upper_end])
            .flatten();
        let has_nvlink = unread.counters.contains_key(&Counter::NvlinkCrc);
        let ports = nvml.iter().filter(|_| has_nvlink).flat_map(nvlink_states);
        let mut sensors = Self {
            link_ends: ends.filter_map(|address| Function::find(root, address)).collect(),
            function: position.map(|position| position.function),
            nvlinks: ports.filter(|&(_, is_up)| is_up).map(|(number, _)| number).collect(),
            nvml,
            amd_throttlers: None,
            since: Instant::now(),
            counted: BTreeMap::new(),
            health: unread,
        };
        sensors.counted = sensors.count_all();
        sensors.amd_throttlers = sensors.read_amd_throttlers();
        sensors
    }

    fn count_all(&self) -> BTreeMap<Counter, Values> {
        let values = |counter| -> Values {
            if OF_NVLINK.contains(&counter) {
                self.nvlinks.iter().filter_map(|&link| Some((Some(link), self.count_on(counter, link)?))).collect()
            } else {
                self.count(counter).map(|value| (None, value)).into_iter().collect()
            }
        };
        self.health.counters.keys().map(|&counter| (counter, values(counter))).collect()
    }

    fn count(&self, counter: Counter) -> Option<u64> {
        let nvml = self.nvml.as_ref();
        let amd = |attribute, label| labelled(self.function.as_ref()?, attribute, label);
        // Each end of a link counts the errors that it received.
        let aer = |attribute, label, id| {
            let by_kernel = self.link_ends.iter().filter_map(|end| labelled(end, attribute, label));
            by_kernel.reduce(u64::saturating_add).or_else(|| field(nvml?, id, 0))
        };
        match counter {
            Counter::EccUncorrectable => nvml
                .and_then(|gpu| gpu.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile).ok())
                .or_else(|| amd("ras/umc_err_count", "ue:")),
            Counter::PcieFatal => aer("aer_dev_fatal", "TOTAL_ERR_FATAL", NVML_FI_DEV_PCIE_COUNT_FATAL_ERROR),
            Counter::PcieCorrectable => {
                aer("aer_dev_correctable", "TOTAL_ERR_COR", NVML_FI_DEV_PCIE_COUNT_CORRECTABLE_ERRORS)
            }
            Counter::PcieReplay => nvml
                .and_then(|gpu| gpu.pcie_replay_counter().ok())
                .map(u64::from)
                .or_else(|| amd("pcie_replay_count", "")),
            Counter::XgmiUncorrectable => amd("ras/xgmi_wafl_err_count", "ue:"),
            Counter::XgmiCorrectable => amd("ras/xgmi_wafl_err_count", "ce:"),
            Counter::NvlinkRecovery | Counter::NvlinkReplay | Counter::NvlinkCrc => None,
        }
    }

    /// NVML has one call up to Ampere, fields for Hopper, and other fields from Blackwell on.
    fn count_on(&self, counter: Counter, link: u32) -> Option<u64> {
        let gpu = self.nvml.as_ref()?;
        let (parts, fields): (&[_], &[_]) = match counter {
            Counter::NvlinkRecovery => (
                &[ErrorCounter::DlRecovery],
                &[NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS],
            ),
            Counter::NvlinkReplay => (&[ErrorCounter::DlReplay], &[NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY]),
            _ => (
                &[ErrorCounter::DlCrcFlit, ErrorCounter::DlCrcData],
                &[NVML_FI_DEV_NVLINK_ERROR_DL_CRC, NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS],
            ),
        };
        let by_call = parts.iter().filter_map(|&part| gpu.link_wrapper_for(link).error_counter(part).ok());
        by_call.reduce(u64::saturating_add).or_else(|| fields.iter().find_map(|&id| field(gpu, id, link)))
    }

    fn amd_temperature(&self) -> Option<u32> {
        let monitors = sysfs::entries(self.function.as_ref()?.folder.join("hwmon"), |_| Some(()));
        let inputs = monitors.iter().flat_map(|(_, folder)| (1..=3).map(|n| folder.join(format!("temp{n}_input"))));
        inputs.filter_map(sysfs::number::<u32>).max().map(|millidegrees| millidegrees / 1000)
    }

    fn read_amd_throttlers(&self) -> Option<Throttlers> {
        Throttlers::parse(&std::fs::read(self.function.as_ref()?.folder.join("gpu_metrics")).ok()?)
    }

    fn amd_throttling(&mut self) -> Option<BTreeSet<Throttle>> {
        let now = self.read_amd_throttlers()?;
        let earlier = self.amd_throttlers.replace(now);
        self.amd_throttlers.as_ref()?.reasons(earlier.as_ref())
    }

    /// Notes the temperature and the throttling, and with `is_loaded` the PCIe link's speed and width.
    pub fn sample(&mut self, is_loaded: bool) {
        let amd_throttling = self.amd_throttling();
        let nvml = self.nvml.as_ref();
        let mut now = Health::unread(self.health.device.clone(), []);
        now.temperature_c =
            nvml.and_then(|gpu| gpu.temperature(TemperatureSensor::Gpu).ok()).or_else(|| self.amd_temperature());
        let nvidia_throttling = nvml.and_then(|gpu| gpu.current_throttle_reasons().ok()).map(|reasons| {
            THROTTLES.iter().filter(|(bits, _)| reasons.intersects(*bits)).map(|&(_, reason)| reason).collect()
        });
        now.throttling = nvidia_throttling.or(amd_throttling);
        if is_loaded {
            let link = self.link_ends.first().map(Function::link).unwrap_or_default();
            now.pcie_generation_under_load = link.generation.or_else(|| nvml?.current_pcie_link_gen().ok());
            now.pcie_width_under_load = link.width.or_else(|| nvml?.current_pcie_link_width().ok());
        }
        self.health.extend(now);
    }

    /// What has been seen since the last call, or the start.
    pub fn take(&mut self) -> Health {
        self.sample(false);
        let before = std::mem::take(&mut self.counted);
        self.counted = self.count_all();
        let unread = Health::unread(self.health.device.clone(), before.keys().copied());
        let seen = std::mem::replace(&mut self.health, unread);
        Health {
            seconds: std::mem::replace(&mut self.since, Instant::now()).elapsed().as_secs_f64(),
            counters: before
                .iter()
                .map(|(&counter, before)| (counter, rise(before, &self.counted[&counter])))
                .collect(),
            fabric: self.nvml.as_ref().and_then(fabric_state),
            ..seen
        }
    }
}

/// How much a counter rose, if it was read both times. A counter that fell was reset, and has counted from zero.
fn rise(before: &Values, after: &Values) -> Option<Count> {
    let rise = |(link, &now): (&Option<u32>, &u64)| Some((*link, now.checked_sub(*before.get(link)?).unwrap_or(now)));
    let rises: Vec<_> = after.iter().filter_map(rise).collect();
    let on_link = |&(link, rise): &(Option<u32>, u64)| Some(LinkRise { link: link?, rise }).filter(|_| rise > 0);
    Some(Count {
        total: after.values().copied().reduce(u64::saturating_add)?,
        rise: rises.iter().map(|&(_, rise)| rise).reduce(u64::saturating_add)?,
        by_link: rises.iter().filter_map(on_link).collect(),
    })
}
