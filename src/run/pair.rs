//! `ping` and `pong`: two processes that may each see different GPUs, and one job for both.

use super::{Job, Workload};
use crate::backend::{DeviceInfo, cpu};
use crate::error::Error;
use crate::judge::allowances::Allowances;
use crate::machine::{ForeignDevice, Machine};
use crate::model::{Facts, Finding, GpusSeen, Location, Severity, VariableBySide};
use crate::select::{PathOptions, RankSlot, Selection, core_beside, default_devices, usable_devices};
use crate::suite::Request;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// One process's view of the machine, and the device that it asked for.
#[derive(Serialize, Deserialize)]
pub struct SideView {
    machine: Machine,
    /// From `--device`.
    named: Option<DeviceInfo>,
}

impl SideView {
    /// Fails at once if this side has no usable device.
    pub fn new(machine: Machine, named: Option<DeviceInfo>) -> Result<Self, Error> {
        if named.is_none() {
            usable_devices(&machine)?;
        }
        Ok(Self { machine, named })
    }

    /// The device that this side uses opposite `other`, with a note if it has to be a CPU core.
    fn partner_for(&self, other: &DeviceInfo) -> (DeviceInfo, Option<Finding>) {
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
        let facts = Facts::CpuPartner { gpu: other.endpoint().clone(), core: core.endpoint().clone() };
        (core, Some(Finding::new(Severity::Note, facts)))
    }
}

/// What the two processes see differently, which is the usual cause when one cannot open the other's memory.
fn differences(ping: &Machine, pong: &Machine) -> Option<Finding> {
    let ours = &ping.host.environment;
    let theirs = &pong.host.environment;
    let names = ours.keys().chain(theirs.keys()).unique().filter(|&name| ours.get(name) != theirs.get(name));
    let by_side = |name: &String| VariableBySide {
        name: name.clone(),
        ping: ours.get(name).cloned(),
        pong: theirs.get(name).cloned(),
    };
    let variables: Vec<_> = names.map(by_side).collect();
    let both = ping.gpus.iter().filter(|gpu| pong.gpus.iter().any(|other| other.is(gpu))).count();
    let seen = GpusSeen { ping: ping.gpus.len(), pong: pong.gpus.len(), both };
    let gpus = (seen.ping.min(seen.pong) > 0 && both < seen.ping.max(seen.pong)).then_some(seen);
    (gpus.is_some() || !variables.is_empty())
        .then(|| Finding::new(Severity::Note, Facts::SidesDiffer { gpus, variables }))
}

pub fn job(
    ping: &SideView,
    pong: &SideView,
    path: PathOptions,
    allowances: &Allowances,
    requests: &[&dyn Request],
) -> Result<Job, Error> {
    let (own, first_note) = match (&ping.named, &pong.named) {
        (Some(named), _) => (named.clone(), None),
        (None, Some(theirs)) => ping.partner_for(theirs),
        (None, None) => (default_devices(&ping.machine, 1).remove(0), None),
    };
    let (theirs, second_note) = pong.named.clone().map_or_else(|| pong.partner_for(&own), |named| (named, None));
    if own.is(&theirs) && !(own.abilities.processes_overlap && theirs.abilities.processes_overlap) {
        return Err(Error::Unmeasured(format!(
            "ping and pong are both on {} without MPS, so they would measure the GPU's time slices, not its latency\n\
             try: give one side another GPU or a CPU core, start MPS, or run `p2pbench latency`",
            own.endpoint()
        )));
    }
    let location = Location { tag: Some("pong".into()), ..Location::default() };
    let foreign = ForeignDevice { device: &theirs, view: &pong.machine, node: 0, location };
    let (machine, mut renamed) = ping.machine.merged_with(&[foreign]);
    let theirs = renamed.remove(0);
    let slots = [RankSlot { device: own, number: 0, node: 0 }, RankSlot { device: theirs, number: 1, node: 0 }];
    let mut selection = Selection::of(&machine, slots.to_vec(), vec![slots], path)?;
    selection
        .findings
        .extend([first_note, second_note, differences(&ping.machine, &pong.machine)].into_iter().flatten());
    Ok(Job::new(&selection, Workload::of(requests, &selection)?, allowances))
}
