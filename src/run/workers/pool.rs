//! The worker processes. Each starts once, unless it has to be replaced.

use super::worker::{Assignment, RankEvent};
use crate::backend;
use crate::child::Child;
use crate::error::Outcome;
use crate::model::{DeviceId, Variables};
use crate::select::RankSlot;
use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

/// Closing a GPU context takes a while, and a worker that is killed meanwhile can upset an MPS server.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub struct WorkerId(u64);

/// A rank's event, or `None` when the process has ended.
pub type WorkerEvent = (WorkerId, Option<(usize, RankEvent)>);

struct Worker {
    id: WorkerId,
    child: Child,
}

pub struct WorkerPool {
    workers: HashMap<(DeviceId, usize), Worker>,
    started: u64,
    /// What every worker gets besides its device's own variables.
    variables: Variables,
    sender: Sender<WorkerEvent>,
    pub events: Receiver<WorkerEvent>,
}

impl WorkerPool {
    pub fn new(variables: Variables) -> Self {
        let (sender, events) = mpsc::channel();
        Self { workers: HashMap::new(), started: 0, variables, sender, events }
    }

    /// `most_ranks` is the most ranks that will ever be on the slot's device at once, and `devices` counts the job's.
    pub fn assign(
        &mut self,
        slot: &RankSlot,
        most_ranks: usize,
        devices: usize,
        assignment: &Assignment,
    ) -> Outcome<WorkerId> {
        let key = (slot.device.id, slot.number);
        if !self.workers.contains_key(&key) {
            self.started += 1;
            let id = WorkerId(self.started);
            let sender = self.sender.clone();
            let mut environment = backend::environment(&slot.device, most_ranks, devices);
            environment.extend(self.variables.iter().map(|(name, value)| (name.as_str(), value.clone())));
            let child = Child::spawn(&["worker"], &environment, move |event| drop(sender.send((id, event))))?;
            self.workers.insert(key, Worker { id, child });
        }
        let worker = &self.workers[&key];
        worker.child.send(assignment);
        Ok(worker.id)
    }

    /// Takes the worker out of the pool. Dropping it kills the process.
    pub fn remove(&mut self, id: WorkerId) -> Option<Child> {
        self.workers.extract_if(|_, worker| worker.id == id).next().map(|(_, worker)| worker.child)
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        self.workers.values().for_each(|worker| worker.child.close_input());
        let began = Instant::now();
        for worker in self.workers.values_mut() {
            worker.child.ends_within(EXIT_TIMEOUT.saturating_sub(began.elapsed()));
        }
    }
}
