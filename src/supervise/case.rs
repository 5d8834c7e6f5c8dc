//! The unit of work: one task on a set of ranks.

use crate::backend::DeviceInfo;
use crate::error::Fault;
use crate::measure::Task;
use crate::record::Measurement;
use serde::{Deserialize, Serialize};

/// A place for one rank. Its worker process lives from case to case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub device: DeviceInfo,
    /// Tells apart the seats on one device. In a company it is the rank of the process that owns the seat.
    pub number: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    pub seats: Vec<Seat>,
    pub task: Task,
    /// What the task will deliver, labelled and without figures.
    pub rows: Vec<Measurement>,
    /// Set where it is known beforehand that the task cannot run.
    pub refusal: Option<Fault>,
}

impl Case {
    /// What messages call each rank.
    pub fn names(&self) -> Vec<String> {
        let name = |(rank, seat): (usize, &Seat)| {
            let shared = self.sharing(&seat.device) > 1;
            let details = seat.device.record.pci.clone().into_iter().chain(shared.then(|| format!("rank {rank}")));
            match details.collect::<Vec<_>>().join(", ") {
                details if details.is_empty() => seat.device.label().to_owned(),
                details => format!("{} ({details})", seat.device.label()),
            }
        };
        self.seats.iter().enumerate().map(name).collect()
    }

    pub fn sharing(&self, device: &DeviceInfo) -> usize {
        self.seats.iter().filter(|seat| seat.device.is(device)).count()
    }

    /// The seat whose process runs this rank: its own, unless processes on its GPU would take turns.
    pub fn host_of(&self, rank: usize) -> &Seat {
        let seat = &self.seats[rank];
        let in_threads = !seat.device.abilities.processes_overlap && self.task.runs_in_threads();
        self.seats.iter().find(|other| in_threads && other.device.is(&seat.device)).unwrap_or(seat)
    }

    /// Why its ranks cannot be separate processes.
    pub fn time_slices(&self) -> Option<Fault> {
        let devices = self.seats.iter().map(|seat| &seat.device);
        let shared =
            devices.filter(|device| !device.abilities.processes_overlap).find(|device| self.sharing(device) > 1)?;
        let advice = "start nvidia-cuda-mps-control -d, or give each rank a GPU";
        Some(Fault::unsupported(format!("without MPS, the processes on {} would take turns; {advice}", shared.label())))
    }

    /// Such as "latency cuda:0 to cuda:1".
    pub fn title(&self) -> String {
        let test = self.rows.first().map(|row| row.test.to_string()).unwrap_or_default();
        match &self.seats[..] {
            [from, to] => format!("{test} {} to {}", from.device.label(), to.device.label()),
            [only] => format!("{test} {}", only.device.label()),
            seats => format!("{test}, {} ranks", seats.len()),
        }
    }
}
