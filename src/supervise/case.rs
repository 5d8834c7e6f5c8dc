//! The unit of work: one task on a set of ranks.

use crate::backend::DeviceInfo;
use crate::error::Fault;
use crate::measure::Task;
use crate::model::Measurement;
use serde::{Deserialize, Serialize};

/// A context for one rank. Its worker process lives from case to case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankSlot {
    pub device: DeviceInfo,
    /// Tells apart the slots on one device. In a session it is the rank of the process that owns the slot.
    pub number: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    pub slots: Vec<RankSlot>,
    pub task: Task,
    /// What the task will deliver, labelled and without figures.
    pub rows: Vec<Measurement>,
    /// Set where it is known beforehand that the task cannot run.
    pub refusal: Option<Fault>,
}

impl Case {
    /// What messages call each rank.
    pub fn names(&self) -> Vec<String> {
        let name = |(rank, slot): (usize, &RankSlot)| {
            let shared = self.sharing(&slot.device) > 1;
            let details = slot.device.record.pci.clone().into_iter().chain(shared.then(|| format!("rank {rank}")));
            match details.collect::<Vec<_>>().join(", ") {
                details if details.is_empty() => slot.device.label().to_owned(),
                details => format!("{} ({details})", slot.device.label()),
            }
        };
        self.slots.iter().enumerate().map(name).collect()
    }

    pub fn sharing(&self, device: &DeviceInfo) -> usize {
        self.slots.iter().filter(|slot| slot.device.is(device)).count()
    }

    /// The slot whose process runs this rank: its own, unless processes on its GPU would take turns.
    pub fn host_of(&self, rank: usize) -> &RankSlot {
        let slot = &self.slots[rank];
        let in_threads = !slot.device.abilities.processes_overlap && self.task.runs_in_threads();
        self.slots.iter().find(|other| in_threads && other.device.is(&slot.device)).unwrap_or(slot)
    }

    /// Why its ranks cannot be separate processes.
    pub fn time_slices(&self) -> Option<Fault> {
        let devices = self.slots.iter().map(|slot| &slot.device);
        let shared =
            devices.filter(|device| !device.abilities.processes_overlap).find(|device| self.sharing(device) > 1)?;
        let advice = "start nvidia-cuda-mps-control -d, or give each rank a GPU";
        Some(Fault::unsupported(format!("without MPS, the processes on {} would take turns; {advice}", shared.label())))
    }

    /// Such as "latency cuda:0 to cuda:1".
    pub fn title(&self) -> String {
        let test = self.rows.first().map(|row| row.test.to_string()).unwrap_or_default();
        match &self.slots[..] {
            [from, to] => format!("{test} {} to {}", from.device.label(), to.device.label()),
            [only] => format!("{test} {}", only.device.label()),
            slots => format!("{test}, {} ranks", slots.len()),
        }
    }
}
