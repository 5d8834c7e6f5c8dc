//! Watching the ranks of one case until each has finished, died or been killed.

use super::pool::{WorkerEvent, WorkerId, WorkerPool};
use super::worker::RankEvent;
use crate::error::{Fault, Outcome};
use crate::group;
use crate::model::{Measurement, Status};
use crate::units;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(20);
/// Shorter than the ranks' own grace, so that a stuck rank is named with its step.
const GRACE: Duration = Duration::from_millis(400);
/// How long ranks get to wind down after a fault.
const WIND_DOWN: Duration = Duration::from_secs(2);

pub struct WatchedRank {
    pub rank: usize,
    pub name: String,
    pub worker: WorkerId,
    pub attempt: String,
    pub timeout: Duration,
    pub silence: Duration,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ending {
    /// Of the rows that were delivered.
    pub statuses: Vec<Status>,
    /// What stopped the case.
    pub fault: Option<Fault>,
}

impl Ending {
    /// As far as any process got, with the first failure that any saw.
    pub fn of_all(all: Vec<Self>) -> Self {
        let faults = all.iter().filter_map(|ending| ending.fault.clone());
        let fault = faults.min_by_key(|fault| !fault.status.is_failure());
        Self { statuses: all.into_iter().map(|ending| ending.statuses).max_by_key(Vec::len).unwrap_or_default(), fault }
    }
}

pub struct Attempt<'a> {
    pub pool: &'a mut WorkerPool,
    pub folder: PathBuf,
    pub running: Vec<WatchedRank>,
    pub deliver: &'a mut dyn FnMut(Measurement),
    pub ending: Ending,
    pub spent: Vec<WorkerId>,
}

impl Attempt<'_> {
    pub fn fail(&mut self, fault: Fault) {
        if self.ending.fault.is_none() {
            self.ending.fault = Some(group::abort(&self.folder, fault));
        }
    }

    /// `disturbance` tells of trouble from outside the case.
    pub fn watch(&mut self, disturbance: impl Fn() -> Outcome) {
        let mut last_look = Instant::now();
        let mut winding_down = Duration::ZERO;
        while !self.running.is_empty() {
            if let Ok(events) = self.pool.events.recv_timeout(TICK) {
                self.hear(events);
            }
            if last_look.elapsed() < TICK {
                continue;
            }
            // Time in which this process itself was stopped or busy is nobody's silence.
            let listened = last_look.elapsed().min(10 * TICK);
            last_look = Instant::now();
            if let Err(fault) = disturbance() {
                self.fail(fault);
            }
            winding_down += if self.ending.fault.is_some() { listened } else { Duration::ZERO };
            self.running.iter_mut().for_each(|rank| rank.silence += listened);
            let is_stuck = |rank: &&WatchedRank| rank.silence > rank.timeout + GRACE || winding_down > WIND_DOWN;
            while let Some(stuck) = self.running.iter().find(is_stuck) {
                let worker = stuck.worker;
                let waited = units::duration(stuck.timeout);
                self.fail(Fault::timeout(format!("{} stalled for {waited} trying to {}", stuck.name, stuck.attempt)));
                self.lose(worker);
            }
        }
        for worker in std::mem::take(&mut self.spent) {
            self.lose(worker);
        }
    }

    fn lose(&mut self, worker: WorkerId) {
        self.pool.remove(worker);
        self.running.retain(|rank| rank.worker != worker);
    }

    fn hear(&mut self, (worker, event): WorkerEvent) {
        let is_its =
            |rank: &WatchedRank| rank.worker == worker && event.as_ref().is_none_or(|(from, _)| *from == rank.rank);
        let index = self.running.iter().position(is_its);
        let Some((_, event)) = event else {
            if let (Some(mut child), Some(index)) = (self.pool.remove(worker), index) {
                let WatchedRank { name, attempt, .. } = &self.running[index];
                self.fail(Fault::failed(format!("{name} was lost trying to {attempt}: {}", child.describe_exit())));
            }
            return self.lose(worker);
        };
        let Some(index) = index else { return };
        let rank = &mut self.running[index];
        rank.silence = Duration::ZERO;
        match event {
            RankEvent::Trying(attempt) => rank.attempt = attempt,
            RankEvent::Alive(timeout) => rank.timeout = timeout,
            // Every rank sends every row, and the first to arrive is kept.
            RankEvent::Row(number, row) if number == self.ending.statuses.len() => {
                self.ending.statuses.push(row.status);
                (self.deliver)(*row);
            }
            RankEvent::Row(..) => {}
            RankEvent::Done { fault, reusable } => {
                self.running.remove(index);
                self.spent.extend((!reusable).then_some(worker));
                fault.into_iter().for_each(|fault| self.fail(fault));
            }
        }
    }
}
