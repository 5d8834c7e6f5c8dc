//! The unit of work: one task on a set of ranks.

use super::Task;
use crate::backend::DeviceInfo;
use crate::error::Fault;
use crate::model::{CaseKey, KeyTemplate, Route, Row, Sharing};
use crate::select::{RankSlot, Routed};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    pub slots: Vec<RankSlot>,
    pub task: Task,
    pub template: KeyTemplate,
    /// Nobody asked for it by name, so being unable to measure it leaves the verdict alone.
    pub optional: bool,
    /// Set where it is known beforehand that the task cannot run.
    pub refusal: Option<Fault>,
    /// For `--algo auto`: the same sweep by multicast, whose figures are taken where they are faster.
    pub by_multicast: Option<Box<Case>>,
}

impl Case {
    pub fn new(ranks: &Routed, task: Task) -> Self {
        let template = ranks.key_template();
        Self {
            slots: ranks.slots.clone(),
            task,
            template,
            optional: false,
            refusal: ranks.refusal.clone(),
            by_multicast: None,
        }
    }

    /// For a task of NCCL or RCCL. They pick their own route, so its rows name none, except where ranks share a GPU.
    pub fn by_library(ranks: &Routed, task: Task) -> Self {
        let mut case = Self::new(ranks, task);
        let devices = || ranks.slots.iter().map(|slot| &slot.device);
        case.refusal = if !devices().all(DeviceInfo::is_gpu) {
            Some(Fault::unsupported("NCCL and RCCL run only on GPUs"))
        } else if !devices().map(|device| device.id.vendor).all_equal() {
            Some(Fault::unsupported("no library spans NVIDIA and AMD GPUs"))
        } else {
            case.time_slices()
        };
        let shares_a_gpu = case.ranks_per_device().any(|(device, ranks)| device.is_gpu() && ranks > 1);
        case.template.route = shares_a_gpu.then_some(Route::Local);
        case.template.flag_memory = None;
        case.template.sharing = Sharing::Ipc;
        case
    }

    /// The key of each row that it gives.
    pub fn keys(&self) -> Vec<CaseKey> {
        self.task.keys(&self.template)
    }

    /// The row of a key that has no figures.
    pub fn failed_row(&self, key: CaseKey, fault: &Fault) -> Row {
        Row { optional: self.optional, ..Row::failed(key, fault.clone()) }
    }

    /// What messages call each rank.
    pub fn names(&self) -> Vec<String> {
        let name = |(rank, (device, ranks)): (usize, (&DeviceInfo, usize))| {
            let details = device.record.pci.clone().into_iter().chain((ranks > 1).then(|| format!("rank {rank}")));
            match details.collect::<Vec<_>>().join(", ") {
                details if details.is_empty() => device.endpoint().to_string(),
                details => format!("{} ({details})", device.endpoint()),
            }
        };
        self.ranks_per_device().enumerate().map(name).collect()
    }

    /// Each rank's device, and how many ranks are on it. A case can have thousands, so none is compared with all others.
    pub fn ranks_per_device(&self) -> impl Iterator<Item = (&DeviceInfo, usize)> {
        let devices = self.slots.iter().map(|slot| &slot.device);
        let counts = devices.clone().counts_by(DeviceInfo::identity);
        devices.map(move |device| (device, counts[&device.identity()]))
    }

    /// The slot whose process runs this rank: its own, unless processes on its GPU would take turns.
    pub fn host_of(&self, rank: usize) -> &RankSlot {
        let slot = &self.slots[rank];
        let in_threads = !slot.device.abilities.processes_overlap && !self.task.needs_processes();
        in_threads.then(|| self.slots.iter().find(|other| other.device.is(&slot.device))).flatten().unwrap_or(slot)
    }

    /// Refuses ranks that would be separate processes on one GPU without MPS.
    pub fn time_slices(&self) -> Option<Fault> {
        let (shared, _) =
            self.ranks_per_device().find(|&(device, ranks)| ranks > 1 && !device.abilities.processes_overlap)?;
        let advice = "start nvidia-cuda-mps-control -d, or give each rank a GPU";
        Some(Fault::unsupported(format!(
            "without MPS, the processes on {} would take turns; {advice}",
            shared.endpoint()
        )))
    }

    /// Such as "latency cuda:0 to cuda:1".
    pub fn title(&self) -> String {
        let test = self.keys().first().map(|key| key.test().to_string()).unwrap_or_default();
        match &self.slots[..] {
            [from, to] => format!("{test} {} to {}", from.device.endpoint(), to.device.endpoint()),
            [only] => format!("{test} {}", only.device.endpoint()),
            slots => format!("{test}, {} ranks", slots.len()),
        }
    }
}
