//! Which devices a job uses, and which rank runs on which.

mod defaults;
mod device_name;
mod domains;
mod multicast;
mod options;
mod routes;

pub use defaults::{core_beside, default_devices, usable_devices};
pub use device_name::DeviceName;
pub use domains::{MAX_PAIRED_RANKS, span_nodes};
pub use options::{DeviceOptions, MAX_LOCAL_RANKS, PathOptions};
pub use routes::Routed;

use crate::backend::DeviceInfo;
use crate::error::Error;
use crate::machine::Machine;
use crate::model::{Facts, Finding, FlagMemory, Route, Severity, Sharing};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// One rank's device. Its worker process lives from case to case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankSlot {
    pub device: DeviceInfo,
    /// Tells apart the slots on one device. In a `PeerSession` it is the rank of the process that owns the slot.
    pub number: usize,
    /// Equal for slots on one node.
    pub node: usize,
}

/// The ranks of a job, and what the user said about the routes between them.
#[derive(Clone)]
pub struct Selection<'a> {
    pub machine: &'a Machine,
    /// Every rank of a collective, in order. Empty where the machine's GPUs cannot be used.
    pub ranks: Vec<RankSlot>,
    /// `None` where there are too many ranks.
    pairs: Option<Vec<[RankSlot; 2]>>,
    /// Whether a launcher started the ranks.
    is_joined: bool,
    /// Whether the user named the devices.
    pub named: bool,
    pub spans_nodes: bool,
    /// Whether the user or a launcher said how many ranks there are.
    pub counted: bool,
    pub route: Option<Route>,
    /// `None` unless the user named it.
    pub sharing: Option<Sharing>,
    pub flag_memory: Option<FlagMemory>,
    pub findings: Vec<Finding>,
}

/// A slot for each device, numbered among those on the same device.
fn slots(devices: impl IntoIterator<Item = DeviceInfo>) -> Vec<RankSlot> {
    devices.into_iter().fold(Vec::new(), |mut slots: Vec<RankSlot>, device| {
        let number = slots.iter().filter(|slot| slot.device == device).count();
        slots.push(RankSlot { device, number, node: 0 });
        slots
    })
}

/// Each ordered pair of devices once, a device with itself where it has several ranks.
fn ordered_pairs(ranks: &[RankSlot]) -> Vec<[RankSlot; 2]> {
    let firsts = || ranks.iter().filter(|slot| slot.number == 0);
    let partners = |from: &RankSlot| {
        let partners = ranks.iter().filter(|to| to.number == usize::from(to.device == from.device));
        partners.map(|to| [from.clone(), to.clone()]).collect::<Vec<_>>()
    };
    firsts().flat_map(partners).collect()
}

impl<'a> Selection<'a> {
    pub fn new(machine: &'a Machine, options: &DeviceOptions) -> Result<Self, Error> {
        let named = !options.devices.is_empty();
        if options.devices.len() as u64 > MAX_LOCAL_RANKS {
            return Err(Error::Usage(format!("--devices names more than {MAX_LOCAL_RANKS} devices")));
        }
        let ranks = options.ranks.or(options.gpus).map(|ranks| ranks as usize);
        let mut devices: Vec<_> = if named {
            options.devices.iter().map(|name| name.find(machine)).collect::<Result<_, _>>()?
        } else {
            default_devices(machine, ranks.unwrap_or(2))
        };
        if let Some(gpus) = options.gpus.filter(|_| devices.iter().any(DeviceInfo::is_gpu)) {
            if devices.len() < gpus as usize {
                let advice = "try: --ranks, which lets ranks share a GPU";
                return Err(Error::Usage(format!(
                    "-g {gpus} asks for more GPUs than the {} visible\n{advice}",
                    devices.len()
                )));
            }
            devices.truncate(gpus as usize);
        }
        let count = ranks.unwrap_or(devices.len()).max(2);
        if named && count < devices.len() {
            return Err(Error::Usage(format!("--ranks {count} is fewer than the {} in --devices", devices.len())));
        }
        let ranks = slots(devices.iter().cycle().take(count).cloned());
        let mut pairs = ordered_pairs(&ranks);
        if let [gpu] = &devices[..]
            && gpu.is_gpu()
        {
            let core = RankSlot { device: core_beside(gpu, machine), number: 0, node: 0 };
            let to_host = [ranks[0].clone(), core];
            match options.path.route {
                None => pairs.push(to_host),
                Some(Route::Host) => pairs = vec![to_host],
                Some(Route::Local | Route::Peer) => {}
            }
        }
        let findings = if named { Vec::new() } else { machine.unusable_gpus() };
        let counted = options.ranks.is_some();
        Self::of(machine, ranks, pairs, options.path).map(|selection| Self { named, counted, findings, ..selection })
    }

    /// For ranks whose devices are already chosen.
    pub fn of(
        machine: &'a Machine,
        ranks: Vec<RankSlot>,
        pairs: Vec<[RankSlot; 2]>,
        path: PathOptions,
    ) -> Result<Self, Error> {
        let PathOptions { route, sharing, flag_memory } = path;
        if sharing.is_some() && !ranks.is_empty() && ranks.iter().all(|slot| !slot.device.is_gpu()) {
            return Err(Error::Usage("--sharing is for GPUs, and none is in use".into()));
        }
        if flag_memory.is_some()
            && !ranks.is_empty()
            && ranks.iter().all(|slot| slot.device.abilities.flag_memory.is_none())
        {
            return Err(Error::Usage("--flag-memory is for AMD GPUs, and none is in use".into()));
        }
        Ok(Self {
            machine,
            spans_nodes: span_nodes(&ranks),
            ranks,
            pairs: Some(pairs),
            is_joined: false,
            named: true,
            counted: true,
            route,
            sharing,
            flag_memory,
            findings: Vec::new(),
        })
    }

    /// The same ranks, by the route and the sharing of `options`.
    pub fn rerouted(&self, options: &DeviceOptions) -> Result<Self, Error> {
        if self.is_joined {
            Self::joined(self.machine, self.ranks.clone(), options.path)
        } else {
            Self::new(self.machine, options)
        }
    }

    /// The ordered pairs that pair tests measure.
    pub fn pairs(&self) -> Result<&[[RankSlot; 2]], Error> {
        let too_many = || {
            let advice = "try: a job for each NVLink domain, or `p2pbench cluster`";
            Error::Usage(format!(
                "tests of pairs take up to {MAX_PAIRED_RANKS} ranks, not {}\n{advice}",
                self.ranks.len()
            ))
        };
        self.pairs.as_deref().ok_or_else(too_many)
    }

    /// For a test that needs exactly `count` ranks: they take the first devices, or share them round-robin.
    pub fn with_rank_count(&self, count: usize) -> Result<Self, String> {
        let has = self.ranks.len();
        if has != 0 && ((self.counted && has != count) || (self.named && has > count)) {
            return Err(format!("it is for {count} ranks, not {has}"));
        }
        let named = self.ranks.iter().map(|slot| slot.device.clone());
        let devices = if self.named { named.collect() } else { default_devices(self.machine, count) };
        let ranks = if has == count { self.ranks.clone() } else { slots(devices.into_iter().cycle().take(count)) };
        Ok(Self { ranks, ..self.clone() })
    }

    /// The GPUs that a verdict on the whole machine would leave out, unless the user chose the devices.
    pub fn untested_gpus(&self) -> Option<Finding> {
        let gpus = self.machine.gpu_counts();
        let is_explained = self.findings.iter().any(|finding| finding.severity >= Severity::Unmeasured);
        let tested = self.devices().iter().filter(|slot| slot.device.is_gpu()).count();
        let are_missing = !self.named && !is_explained && tested < gpus.installed.max(1);
        are_missing.then(|| Finding::new(Severity::Unmeasured, Facts::GpusUntested { tested, gpus }))
    }

    /// One slot on each device.
    pub fn devices(&self) -> Vec<RankSlot> {
        self.ranks.iter().unique_by(|slot| slot.device.identity()).cloned().collect()
    }
}
