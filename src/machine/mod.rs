//! What this machine has, learned without opening a GPU context in this process.

pub mod cores;
mod host;
mod installed;
mod merge;
pub mod monitor;
pub mod probe;

pub use crate::group::host_name;
pub use host::describe_host;
pub use merge::ForeignDevice;

use crate::backend::DeviceInfo;
use crate::error::{Error, Fault};
use crate::model::{
    Device, DeviceId, Document, Endpoint, Facts, Finding, FindingKind, GpuCounts, HardwareFault, Host, Link, LinkTable,
    Severity, Vendor,
};
use crate::topology::{self, NvmlReport};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

/// `/sys`, unless a test names a tree of its own.
pub fn sysfs_root() -> PathBuf {
    std::env::var_os("P2PBENCH_SYSFS").map_or("/sys".into(), PathBuf::from)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Machine {
    pub host: Host,
    /// The GPUs that a runtime shows to this process.
    pub gpus: Vec<DeviceInfo>,
    pub links: LinkTable,
    /// Settings that may break or slow the links.
    pub findings: Vec<Finding>,
    /// The cores that this process may use, with those that share no physical core first.
    pub cores: Vec<u32>,
    /// How many discrete GPUs of each vendor are in the machine, usable or not.
    pub installed: BTreeMap<Vendor, usize>,
    /// Why a vendor's runtime shows no GPU.
    pub unavailable: BTreeMap<Vendor, Fault>,
}

impl Machine {
    /// Asks only the runtimes of `vendors`.
    pub fn discover(vendors: &[Vendor], timeout: Duration) -> Result<Self, Error> {
        let mut machine = Self {
            host: describe_host(),
            cores: cores::allowed(),
            installed: Vendor::OF_GPUS.map(|vendor| (vendor, installed::count(vendor))).into(),
            ..Self::default()
        };
        let mut peer_access = Vec::new();
        let answers = probe::ask(vendors, timeout)?;
        for (vendor, inventory) in answers.inventories {
            match inventory {
                Ok(inventory) => {
                    machine.host.drivers.insert(vendor.to_string(), inventory.version);
                    machine.gpus.extend(inventory.gpus);
                    peer_access.extend(inventory.peer_access);
                }
                Err(fault) => {
                    log::debug!("{vendor} shows no GPU: {fault}");
                    machine.unavailable.insert(vendor, fault);
                }
            }
        }
        machine.survey(&peer_access, answers.nvml.as_ref().map_err(String::as_str));
        machine.gpus.iter().for_each(|gpu| log::debug!("found {:?}, with {:?}", gpu.record, gpu.abilities));
        for link in machine.links.iter() {
            log::debug!("{} to {}: {}, peer access {:?}", link.from, link.to, link.kind(), link.peer_access);
        }
        Ok(machine)
    }

    fn survey(&mut self, peer_access: &[(DeviceId, DeviceId)], nvml: Result<&NvmlReport, &str>) {
        let records: Vec<_> = self.gpus.iter().map(|gpu| gpu.record.clone()).collect();
        let survey = topology::survey(&sysfs_root(), &records, nvml);
        for (gpu, record) in self.gpus.iter_mut().zip(survey.devices) {
            // An integrated GPU reaches memory without PCIe, whatever link it seems to have.
            let nominal_host_gb_per_s = record.nominal_host_gb_per_s.filter(|_| !gpu.abilities.integrated);
            gpu.record = Device { nominal_host_gb_per_s, ..record };
        }

        let with_access = |link: Link| Link {
            peer_access: link.from.id().zip(link.to.id()).map(|pair| peer_access.contains(&pair)),
            ..link
        };
        self.links = survey.links.into_iter().map(with_access).collect();
        self.host.drivers.extend(survey.drivers);
        self.host.nics = survey.nics;
        let is_integrated =
            |id: &Endpoint| self.gpus.iter().any(|gpu| gpu.endpoint() == id && gpu.abilities.integrated);
        let is_harmless =
            |finding: &Finding| finding.kind() == FindingKind::NarrowLink && finding.devices.iter().all(is_integrated);
        let findings = survey.findings.into_iter().filter(|finding| !is_harmless(finding));
        self.findings = findings.chain(topology::environment_findings(&self.host.environment)).collect();
    }

    /// The links between the devices of `document`.
    pub fn links_within(&self, document: &Document) -> LinkTable {
        let ids = device_ids(document);
        let is_within = |link: &&Link| ids.contains(&link.from) && ids.contains(&link.to);
        self.links.iter().filter(is_within).cloned().collect()
    }

    /// The findings about the whole machine, and about the devices and links of `document`.
    pub fn findings_about(&self, document: &Document) -> Vec<Finding> {
        let ids = device_ids(document);
        let is_relevant = |finding: &&Finding| finding.bears_on(|id| ids.contains(id));
        denied_fabric(&document.links).into_iter().chain(self.findings.iter().filter(is_relevant).cloned()).collect()
    }

    pub fn link(&self, from: &DeviceInfo, to: &DeviceInfo) -> Option<&Link> {
        self.links.between(from.endpoint(), to.endpoint())
    }

    /// One partition of each GPU, without a GPU inside the processor if there is a discrete one.
    pub fn default_gpus(&self) -> Vec<DeviceInfo> {
        let has_discrete = self.gpus.iter().any(|gpu| !gpu.abilities.integrated)
            || self.installed.values().sum::<usize>() > self.gpus.len();
        one_of_each_package(self.gpus.iter().filter(|gpu| !(has_discrete && gpu.abilities.integrated)))
    }

    /// Whether the GPU's compute mode admits only one process at a time.
    pub fn is_exclusive(&self, gpu: &Endpoint) -> bool {
        self.findings.iter().any(|finding| finding.kind() == FindingKind::ExclusiveGpu && finding.devices.contains(gpu))
    }

    pub fn gpu_counts(&self) -> GpuCounts {
        let visible = self.default_gpus().len();
        GpuCounts { visible, installed: visible.max(self.installed.values().sum()) }
    }

    /// One for each vendor whose GPUs are here and cannot be used, or whose driver lacks some.
    pub fn unusable_gpus(&self) -> Vec<Finding> {
        let finding = |(&vendor, fault): (&Vendor, &Fault)| {
            let reason = fault.reason.clone();
            let count = self.installed[&vendor];
            if fault.hardware_fault() == Some(HardwareFault::FabricDown) {
                return Some(Finding::new(Severity::Fail, Facts::FabricDown { state: None }));
            }
            if count == 0 {
                return fault
                    .status
                    .is_failure()
                    .then(|| Finding::new(Severity::Note, Facts::Runtime { vendor, reason }));
            }
            let mut masks = self.host.environment.clone();
            masks.retain(|name, _| name.ends_with("_VISIBLE_DEVICES"));
            Some(Finding::new(Severity::Unmeasured, Facts::GpusUnusable { vendor, count, reason, masks }))
        };
        let with_gpus = self.gpus.iter().map(|gpu| gpu.id.vendor).unique();
        let missing = with_gpus.filter_map(|vendor| installed::missing(vendor, &self.gpus, &self.host.environment));
        self.unavailable.iter().filter_map(finding).chain(missing).collect()
    }
}

fn device_ids(document: &Document) -> HashSet<&Endpoint> {
    document.devices.iter().map(|device| &device.id).collect()
}

/// Denied peer access is normal between PCIe cards, but a fault where NVLink or xGMI joins the pair.
fn denied_fabric(links: &[Link]) -> Option<Finding> {
    let denied: Vec<_> =
        links.iter().filter(|link| link.class.is_fabric() && link.peer_access == Some(false)).collect();
    let Link { from, to, class, .. } = (*denied.first()?).clone();
    let devices = denied.iter().flat_map(|link| [&link.from, &link.to]).unique();
    Some(Finding::new(Severity::Fail, Facts::PeerAccessDenied { from, to, class, pairs: denied.len() }).about(devices))
}

/// Packages are told by their PCI address, which is unique only within a node.
fn one_of_each_package<'a>(gpus: impl Iterator<Item = &'a DeviceInfo>) -> Vec<DeviceInfo> {
    let mut by_node: HashMap<_, Vec<&DeviceInfo>> = HashMap::new();
    let is_first = |gpu: &&'a DeviceInfo| {
        let earlier = by_node.entry(gpu.endpoint().node()).or_default();
        let is_first = !earlier.iter().any(|other| other.shares_package(gpu));
        earlier.push(gpu);
        is_first
    };
    gpus.filter(is_first).cloned().collect()
}
