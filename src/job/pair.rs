//! `ping` and `pong`: two processes that may each see different GPUs, and one job for both.

use super::options::PathOptions;
use super::selection::{core_beside, default_devices, usable_devices};
use super::{Job, Request, Selection};
use crate::backend::{DeviceInfo, cpu};
use crate::error::Error;
use crate::machine::Machine;
use crate::model::{Finding, Severity};
use crate::supervise::RankSlot;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// What one of the two processes brings.
#[derive(Serialize, Deserialize)]
pub struct Side {
    machine: Machine,
    /// From `--device`.
    named: Option<DeviceInfo>,
}

impl Side {
    /// Fails at once if this side has nothing to offer.
    pub fn new(machine: Machine, named: Option<DeviceInfo>) -> Result<Self, Error> {
        if named.is_none() {
            usable_devices(&machine)?;
        }
        Ok(Self { machine, named })
    }

    /// A device to face `other`, and what to say where that is no GPU although one was to be expected.
    fn facing(&self, other: &DeviceInfo) -> (DeviceInfo, Option<Finding>) {
        let candidates = default_devices(&self.machine, usize::MAX);
        let same_gpu = candidates
            .iter()
            .find(|gpu| gpu.is_gpu() && gpu.abilities.processes_overlap && other.abilities.processes_overlap);
        if let Some(device) = candidates.iter().find(|device| !device.is(other)).or(same_gpu) {
            return (device.clone(), None);
        }
        if !other.is_gpu() {
            return (cpu::describe(other.id.index), None);
        }
        let core = core_beside(other, &self.machine);
        let message = format!("there is one GPU and no MPS, so {} faces a CPU core, {}", other.label(), core.label());
        (core, Some(Finding::new("cpu-partner", Severity::Note, message)))
    }
}

/// What the two processes see differently, which is the usual cause when one cannot open the other's memory.
fn differences(ping: &Machine, pong: &Machine) -> Option<Finding> {
    let ours = &ping.host.environment;
    let theirs = &pong.host.environment;
    let show = |value: Option<&String>| value.map_or("unset".into(), |value| format!("{value:?}"));
    let names = ours.keys().chain(theirs.keys()).unique().filter(|&name| ours.get(name) != theirs.get(name));
    let mut found: Vec<_> = names
        .map(|name| format!("{name} is {} for ping and {} for pong", show(ours.get(name)), show(theirs.get(name))))
        .collect();
    let common = ping.gpus.iter().filter(|gpu| pong.gpus.iter().any(|other| other.is(gpu))).count();
    let seen_by_ping = ping.gpus.len();
    let seen_by_pong = pong.gpus.len();
    if seen_by_ping.min(seen_by_pong) > 0 && common < seen_by_ping.max(seen_by_pong) {
        found.insert(0, format!("of the GPUs, ping sees {seen_by_ping}, pong {seen_by_pong}, and both {common}"));
    }
    let advice = "if they cannot open each other's memory, make both GPUs visible to both, or use --route host";
    (!found.is_empty()).then(|| Finding::new("sides-differ", Severity::Note, found.join("; ")).advising(advice))
}

pub fn job(ping: &Side, pong: &Side, path: PathOptions, requests: &[&dyn Request]) -> Result<Job, Error> {
    let (own, first_note) = match (&ping.named, &pong.named) {
        (Some(named), _) => (named.clone(), None),
        (None, Some(theirs)) => ping.facing(theirs),
        (None, None) => (default_devices(&ping.machine, 1).remove(0), None),
    };
    let (theirs, second_note) = pong.named.clone().map_or_else(|| pong.facing(&own), |named| (named, None));
    if own.is(&theirs) && !(own.abilities.processes_overlap && theirs.abilities.processes_overlap) {
        return Err(Error::Unmeasured(format!(
            "ping and pong are both on {} without MPS, so they would measure the GPU's time slices, not its latency\n\
             try: give one side another GPU or a CPU core, start MPS, or run `p2pbench latency`",
            own.label()
        )));
    }
    let mut machine = ping.machine.clone();
    let theirs = machine.adopt(&pong.machine, &theirs, "pong", false);
    let slots = [RankSlot { device: own, number: 0 }, RankSlot { device: theirs, number: 1 }];
    let mut selection = Selection::of(&machine, slots.to_vec(), vec![slots], path)?;
    selection
        .findings
        .extend([first_note, second_note, differences(&ping.machine, &pong.machine)].into_iter().flatten());
    Job::new(&selection, requests)
}
