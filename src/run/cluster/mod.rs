//! `cluster`: rank 0 coordinates the search for bad nodes, and every rank runs its own trial of each round.

mod coordinator;
mod nodes;

pub use coordinator::{Coordinator, Next};

use super::Report;
use super::joined::{self, Member};
use super::workers::{RoundResult, Supervisor};
use crate::error::Error;
use crate::group::session::PeerSession;
use crate::judge::allowances::Allowances;
use crate::model::{Scope, Stage, Trial, Variables, Verdict};
use crate::select::RankSlot;
use crate::suite::{Case, library_allreduce};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub struct Settings {
    pub size: u64,
    pub samples: Option<u64>,
    pub tolerance: f64,
    pub all_pairs: bool,
    pub allowances: Allowances,
    pub timeout: Duration,
}

/// All that a rank needs to make its case from a trial.
#[derive(Clone, Serialize, Deserialize)]
struct TrialInputs {
    /// By node and rail. A node that could not start has none.
    slots: Vec<Vec<RankSlot>>,
    size: u64,
    samples: Option<u64>,
}

impl TrialInputs {
    fn slots_of<'a>(&'a self, trial: &'a Trial) -> impl Iterator<Item = &'a RankSlot> {
        let rail = trial.scope.rail;
        let of_node = move |&node: &usize| rail.map_or(&self.slots[node][..], |rail| &self.slots[node][rail..=rail]);
        trial.nodes.iter().flat_map(of_node)
    }

    fn allreduce_on<'a>(&self, slots: impl Iterator<Item = &'a RankSlot>) -> Case {
        library_allreduce(&slots.cloned().collect_vec(), self.size, self.samples)
    }

    fn case_of(&self, trial: &Trial) -> Case {
        self.allreduce_on(self.slots_of(trial))
    }

    /// Turns off multi-node NVLink in all but the last trial. NCCL would otherwise leave the NICs of some nodes idle,
    /// and those would seem faster than the rest.
    fn variables(&self, scope: Scope) -> Variables {
        let has_nvlink = self.slots.iter().flatten().any(|slot| slot.device.record.nvlink_domain.is_some());
        let is_whole_job = scope == Scope { stage: Stage::Together, rail: None };
        (has_nvlink && !is_whole_job).then(|| ("NCCL_MNNVL_ENABLE".into(), "0".into())).into_iter().collect()
    }
}

pub fn run(
    session: &PeerSession,
    member: &Result<Member, Error>,
    settings: &Settings,
    report: Result<&mut Report, Error>,
) -> Result<Verdict, Error> {
    let absent = session.losses().into_keys().collect();
    let mut coordinator = None;
    let (inputs, first) = session.decide_among_living(member, |members| {
        let members = joined::named(session, members);
        let coordinator = coordinator.insert(Coordinator::new(&members, &session.placement, absent, settings)?);
        Ok((coordinator.inputs.clone(), coordinator.next_round()))
    })?;
    let report = report?;
    let ended = run_rounds(session, &inputs, first, settings.timeout, |trials, end| {
        let coordinator = coordinator.as_mut().expect("it is rank 0");
        coordinator.record(trials, &end.losses(), |case| end.of(case).only_row(case));
        if report.outputs.is_due() {
            // An error is ignored here: the last save reports it if it lasts.
            report.outputs.save(coordinator.judge()).ok();
        }
        coordinator.next_round()
    });
    let Some(mut coordinator) = coordinator else { return ended };
    if let Err(Error::Failed(reason)) = &ended {
        coordinator.cut_short(reason);
    }
    let reported = session.while_busy(|| report.finish(coordinator.judge()));
    ended.and_then(|verdict| reported.map(|()| verdict))
}

/// Runs this rank's trial of each round, starting with `next`. `after_round` is called on rank 0 only.
fn run_rounds(
    session: &PeerSession,
    inputs: &TrialInputs,
    mut next: Next,
    timeout: Duration,
    mut after_round: impl FnMut(&[Trial], &RoundResult) -> Next,
) -> Result<Verdict, Error> {
    let is_own = |slot: &RankSlot| slot.number == session.group.rank();
    let slots = || inputs.slots.iter().flatten();
    // The supervisor must know the most ranks that can share this rank's GPU.
    let on_own_gpu = |own: &RankSlot| inputs.allreduce_on(slots().filter(|slot| slot.device.is(&own.device)));
    let most_shared = slots().find(|slot| is_own(slot)).map(on_own_gpu);
    let mut supervisor = Supervisor::new(most_shared.as_slice(), &session.workspace, Some(session), timeout, None);
    let mut variables = Variables::new();
    loop {
        let trials = match next {
            Next::Round(trials) => trials,
            Next::End(verdict) => return Ok(verdict),
        };
        let wanted = inputs.variables(trials[0].scope);
        if wanted != variables {
            variables = wanted;
            supervisor.restart_with(variables.clone());
        }
        let own = trials.iter().find(|trial| inputs.slots_of(trial).any(is_own)).map(|trial| inputs.case_of(trial));
        let decided = supervisor.run_round(own.as_ref(), |end| after_round(&trials, &end));
        next = decided.inspect_err(|error| session.abandon(error))?;
    }
}
