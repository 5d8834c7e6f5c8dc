//! Watching the ranks of one case until each has finished, died or been killed.

use super::crew::{Crew, News, WorkerId};
use super::worker::Event;
use crate::error::{Fault, Outcome};
use crate::group;
use crate::record::{Measurement, Status};
use crate::units;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(20);
/// Shorter than the ranks' own grace, so that a stuck rank is named with its step.
const GRACE: Duration = Duration::from_millis(400);
/// How long ranks get to wind down after a fault.
const WIND_DOWN: Duration = Duration::from_secs(2);

pub struct Watched {
    pub rank: usize,
    pub name: String,
    pub worker: WorkerId,
    pub attempt: String,
    pub patience: Duration,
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
    pub crew: &'a mut Crew,
    pub folder: PathBuf,
    pub running: Vec<Watched>,
    pub deliver: &'a mut dyn FnMut(Measurement),
    pub ending: Ending,
    pub spent: Vec<WorkerId>,
}

impl Attempt<'_> {
    pub fn fail(&mut self, fault: Fault) {
        if self.ending.fault.is_none() {
            self.ending.fault = Some(group::give_up(&self.folder, fault));
        }
    }

    /// `disturbance` tells of trouble from outside the case.
    pub fn watch(&mut self, disturbance: impl Fn() -> Outcome) {
        let (mut last_look, mut winding_down) = (Instant::now(), Duration::ZERO);
        while !self.running.is_empty() {
            if let Ok(news) = self.crew.news.recv_timeout(TICK) {
                self.hear(news);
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
            let is_stuck = |rank: &&Watched| rank.silence > rank.patience + GRACE || winding_down > WIND_DOWN;
            while let Some(stuck) = self.running.iter().find(is_stuck) {
                let (worker, waited) = (stuck.worker, units::duration(stuck.patience));
                self.fail(Fault::timeout(format!("{} stalled for {waited} trying to {}", stuck.name, stuck.attempt)));
                self.lose(worker);
            }
        }
        for worker in std::mem::take(&mut self.spent) {
            self.lose(worker);
        }
    }

    fn lose(&mut self, worker: WorkerId) {
        self.crew.remove(worker);
        self.running.retain(|rank| rank.worker != worker);
    }

    fn hear(&mut self, (worker, event): News) {
        let is_its =
            |rank: &Watched| rank.worker == worker && event.as_ref().is_none_or(|(from, _)| *from == rank.rank);
        let index = self.running.iter().position(is_its);
        let Some((_, event)) = event else {
            if let (Some(mut child), Some(index)) = (self.crew.remove(worker), index) {
                let Watched { name, attempt, .. } = &self.running[index];
                self.fail(Fault::failed(format!("{name} was lost trying to {attempt}: {}", child.fate())));
            }
            return self.lose(worker);
        };
        let Some(index) = index else { return };
        let rank = &mut self.running[index];
        rank.silence = Duration::ZERO;
        match event {
            Event::Trying(attempt) => rank.attempt = attempt,
            Event::Alive(patience) => rank.patience = patience,
            // Every rank sends every row, and the first to arrive is kept.
            Event::Row(number, row) if number == self.ending.statuses.len() => {
                self.ending.statuses.push(row.status);
                (self.deliver)(*row);
            }
            Event::Row(..) => {}
            Event::Done { fault, reusable } => {
                self.running.remove(index);
                self.spent.extend((!reusable).then_some(worker));
                fault.into_iter().for_each(|fault| self.fail(fault));
            }
        }
    }
}
