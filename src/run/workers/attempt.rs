//! Watching the ranks of one case until each has finished, died or been killed.

use super::pool::{WorkerEvent, WorkerId, WorkerPool};
use super::worker::RankEvent;
use crate::error::{Fault, Outcome};
use crate::group::Store;
use crate::model::{CaseKey, Cause, Row, Status};
use crate::poll::Stopwatch;
use crate::units;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(20);
/// Added to a rank's timeout. It is shorter than the other ranks' grace, so that the supervisor, which knows the step,
/// is the first to name a stuck rank.
const GRACE: Duration = Duration::from_millis(400);
/// How long ranks get to wind down after a fault.
const WIND_DOWN: Duration = Duration::from_secs(2);

pub struct WatchedRank {
    pub rank: usize,
    pub name: String,
    pub worker: WorkerId,
    pub step: String,
    pub timeout: Duration,
    /// The time of its last message, by the stopwatch of `Attempt::watch`.
    pub last_heard: Duration,
}

/// How a case ended.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ending {
    /// The status of each row that was delivered.
    pub statuses: Vec<Status>,
    /// What stopped the case.
    pub fault: Option<Fault>,
}

impl Ending {
    /// The rows of the process that got furthest, and the first failure that any saw.
    pub fn of_all(all: Vec<Self>) -> Self {
        let faults = all.iter().filter_map(|ending| ending.fault.clone());
        let fault = faults.min_by_key(|fault| !fault.status.is_failure());
        Self { statuses: all.into_iter().map(|ending| ending.statuses).max_by_key(Vec::len).unwrap_or_default(), fault }
    }
}

/// One run of one case.
pub struct Attempt<'a> {
    pub pool: &'a mut WorkerPool,
    pub store: Store,
    pub running: Vec<WatchedRank>,
    pub deliver: &'a mut dyn FnMut(Row),
    pub undelivered: Vec<CaseKey>,
    pub ending: Ending,
    /// Workers that could not free their memory safely, and so must not take another case.
    pub unusable: Vec<WorkerId>,
}

impl Attempt<'_> {
    pub fn fail(&mut self, fault: Fault) {
        if self.ending.fault.is_none() {
            log::debug!("the case ends with status {}: {fault}", fault.status);
            self.ending.fault = Some(self.store.abort(fault));
        }
    }

    /// Returns when no rank is running. `check_session` fails on trouble from outside the case.
    pub fn watch(&mut self, check_session: impl Fn() -> Outcome) {
        let mut clock = Stopwatch::read_every(5 * TICK);
        let mut last_check = Duration::ZERO;
        let mut failed_at = None;
        while !self.running.is_empty() {
            let event = self.pool.events.recv_timeout(TICK);
            let now = clock.elapsed();
            event.into_iter().for_each(|event| self.receive(event, now));
            if now - last_check < TICK {
                continue;
            }
            last_check = now;
            if let Err(fault) = check_session() {
                self.fail(fault);
            }
            let is_overdue = self.ending.fault.is_some() && now - *failed_at.get_or_insert(now) > WIND_DOWN;
            let is_stuck = |rank: &&WatchedRank| now - rank.last_heard > rank.timeout + GRACE || is_overdue;
            while let Some(WatchedRank { rank, name, worker, step, timeout, .. }) = self.running.iter().find(is_stuck) {
                let worker = *worker;
                log::debug!("killing the worker of {name}");
                let reason = format!("{name} stalled for {} trying to {step}", units::duration(*timeout));
                self.fail(Fault::waited_for(Some(*rank), reason));
                self.remove_worker(worker);
            }
        }
        for worker in std::mem::take(&mut self.unusable) {
            self.remove_worker(worker);
        }
    }

    fn accept(&mut self, row: Row) {
        let index = self.undelivered.iter().position(|key| *key == row.key);
        self.undelivered.remove(index.expect("a task delivers only the rows that it lists"));
        log::debug!("{}: {}", row.key, row.status());
        self.ending.statuses.push(row.status());
        (self.deliver)(row);
    }

    fn remove_worker(&mut self, worker: WorkerId) {
        self.pool.remove(worker);
        self.running.retain(|rank| rank.worker != worker);
    }

    fn receive(&mut self, (worker, event): WorkerEvent, now: Duration) {
        let is_sender =
            |rank: &WatchedRank| rank.worker == worker && event.as_ref().is_none_or(|(from, _)| *from == rank.rank);
        let index = self.running.iter().position(is_sender);
        let Some((_, event)) = event else {
            if let (Some(mut child), Some(index)) = (self.pool.remove(worker), index) {
                let WatchedRank { name, step, .. } = &self.running[index];
                self.fail(
                    Fault::failed(format!("{name} was lost trying to {step}: {}", child.describe_exit()))
                        .caused_by(Cause::ProcessLost),
                );
            }
            return self.remove_worker(worker);
        };
        let Some(index) = index else { return };
        let rank = &mut self.running[index];
        rank.last_heard = now;
        match event {
            RankEvent::Step(step) => rank.step = step,
            RankEvent::Alive(timeout) => rank.timeout = timeout,
            // Every rank sends every row, and the first to arrive is kept.
            RankEvent::Row(number, row) if number == self.ending.statuses.len() => self.accept(*row),
            RankEvent::Row(..) => {}
            RankEvent::Done { fault, reusable } => {
                self.running.remove(index);
                self.unusable.extend((!reusable).then_some(worker));
                fault.into_iter().for_each(|fault| self.fail(fault));
            }
        }
    }
}
