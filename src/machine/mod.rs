//! What this machine has, learned without opening a GPU context in this process.

mod adopt;
pub mod cores;
mod host;
mod installed;
pub mod probe;

pub use host::host_name;

use crate::backend::{DeviceId, DeviceInfo, Vendor};
use crate::error::{Error, Fault};
use crate::record::{Finding, Host, Link, LinkClass, Severity};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

/// `/sys`, unless a test names a tree of its own.
pub fn sysfs_root() -> PathBuf {
    std::env::var_os("P2PBENCH_SYSFS").map_or("/sys".into(), PathBuf::from)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    pub host: Host,
    /// Those that a runtime shows to this process.
    pub gpus: Vec<DeviceInfo>,
    pub links: Vec<Link>,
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
            host: host::describe(),
            gpus: Vec::new(),
            links: Vec::new(),
            cores: cores::allowed(),
            installed: Vendor::OF_GPUS.map(|vendor| (vendor, installed::count(vendor))).into(),
            unavailable: BTreeMap::new(),
        };
        let mut peer_access = Vec::new();
        for (vendor, inventory) in probe::ask(vendors, timeout)? {
            match inventory {
                Ok(inventory) => {
                    machine.host.drivers.insert(vendor.to_string(), inventory.version);
                    machine.gpus.extend(inventory.gpus);
                    peer_access.extend(inventory.peer_access);
                }
                Err(fault) => drop(machine.unavailable.insert(vendor, fault)),
            }
        }
        machine.links = machine.unclassified_links(&peer_access);
        Ok(machine)
    }

    fn unclassified_links(&self, peer_access: &[(DeviceId, DeviceId)]) -> Vec<Link> {
        let pairs = self.gpus.iter().flat_map(|from| self.gpus.iter().map(move |to| (from.id, to.id)));
        let link = |(from, to): (DeviceId, DeviceId)| Link {
            from: from.to_string(),
            to: to.to_string(),
            class: LinkClass::Unknown,
            lanes: None,
            peer_access: Some(peer_access.contains(&(from, to))),
        };
        pairs.filter(|(from, to)| from != to).map(link).collect()
    }

    pub fn link(&self, from: &DeviceInfo, to: &DeviceInfo) -> Option<&Link> {
        self.links.iter().find(|link| link.from == from.label() && link.to == to.label())
    }

    /// One partition of each GPU, display GPUs inside the processor left out.
    pub fn default_gpus(&self) -> Vec<DeviceInfo> {
        one_of_each_package(self.gpus.iter().filter(|gpu| !gpu.abilities.integrated))
    }

    /// How many GPUs a runtime shows, and how many there are.
    pub fn gpu_counts(&self) -> (usize, usize) {
        let visible = self.default_gpus().len();
        (visible, visible.max(self.installed.values().sum()))
    }

    /// One for each vendor whose GPUs are here and cannot be used.
    pub fn unusable_gpus(&self) -> Vec<Finding> {
        let finding = |(vendor, fault): (&Vendor, &Fault)| {
            let (count, maker) = (self.installed[vendor], vendor.maker());
            let message = match count {
                0 if fault.status.is_failure() => {
                    return Some(Finding::new("runtime", Severity::Note, format!("{maker}: {}", fault.reason)));
                }
                0 => return None,
                1 => format!("this machine's {maker} GPU cannot be used: {}", fault.reason),
                _ => format!("this machine's {count} {maker} GPUs cannot be used: {}", fault.reason),
            };
            let masks = self.host.environment.iter().filter(|(name, _)| name.ends_with("_VISIBLE_DEVICES"));
            let masks: Vec<_> = masks.map(|(name, value)| format!("{name}={value:?}")).collect();
            let advice = match masks.join(" ") {
                masks if masks.is_empty() => "install or repair the driver, or give this container the GPUs".into(),
                masks => format!("see whether {masks} hides them"),
            };
            Some(Finding::new("gpus-unusable", Severity::Unmeasured, message).advising(advice))
        };
        self.unavailable.iter().filter_map(finding).collect()
    }
}

fn one_of_each_package<'a>(gpus: impl Iterator<Item = &'a DeviceInfo>) -> Vec<DeviceInfo> {
    gpus.fold(Vec::new(), |mut kept: Vec<DeviceInfo>, gpu| {
        if !kept.iter().any(|other| other.shares_package(gpu)) {
            kept.push(gpu.clone());
        }
        kept
    })
}
