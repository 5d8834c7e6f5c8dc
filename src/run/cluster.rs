//! `cluster`: rank 0 leads the search for bad nodes, and every rank runs its own trial of each round.

use super::joined::{self, Member};
use super::workers::{RoundEnd, Supervisor};
use super::{Job, Report};
use crate::error::{Error, Fault};
use crate::group::session::PeerSession;
use crate::judge::allowances::Allowances;
use crate::judge::cluster::{self, Gpu, Node, RailNic, Search};
use crate::judge::fleet::hostlist;
use crate::judge::{coverage, verdict};
use crate::machine::Machine;
use crate::model::{Document, Facts, Finding, GpuCounts, Scope, Severity, Source, Stage, Trial, Variables, Verdict};
use crate::select::RankSlot;
use crate::suite::{Case, library_allreduce};
use crate::units::{MIB, counted};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::time::Duration;

/// A smaller allreduce spends much of its time starting, and is not held to a NIC's rate.
const SMALLEST_AT_LINE_RATE: u64 = 64 * MIB;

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

    fn case<'a>(&self, slots: impl Iterator<Item = &'a RankSlot>) -> Case {
        library_allreduce(&slots.cloned().collect_vec(), self.size, self.samples)
    }

    /// Where NVLink joins some nodes, NCCL would leave their NICs idle, and they would seem faster than the rest.
    fn variables(&self, scope: Scope) -> Variables {
        let has_nvlink = self.slots.iter().flatten().any(|slot| slot.device.record.nvlink_domain.is_some());
        let is_as_a_job_runs = scope == Scope { stage: Stage::Together, rail: None };
        (has_nvlink && !is_as_a_job_runs).then(|| ("NCCL_MNNVL_ENABLE".into(), "0".into())).into_iter().collect()
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum Next {
    Round(Vec<Trial>),
    End(Verdict),
}

/// What only rank 0 has.
struct Lead {
    search: Search,
    inputs: TrialInputs,
    /// With the rows so far, and not yet judged.
    document: Document,
    allowances: Allowances,
}

/// The ranks of one node, each with its view of the machine or why it has none.
type Tasks<'a> = Vec<(usize, &'a Result<Member, Error>)>;

/// The node as the search sees it, and its slots.
fn survey(name: String, tasks: &Tasks, size: u64) -> (Node, Vec<RankSlot>) {
    let members = tasks.iter().map(|&(rank, member)| member.as_ref().map(|member| (rank, member)));
    let members: Vec<_> = match members.collect() {
        Ok(members) => members,
        Err(error) => return (Node { name, gpus: Err(Error::to_string(error).replace('\n', "; ")) }, Vec::new()),
    };
    let (_, slots) = joined::adopt(&members, |_| (members[0].0, Some(name.clone())));
    let gpu = |(rail, slot): (usize, &RankSlot)| Gpu {
        model: slot.device.record.name.clone(),
        is_repeat: slots[..rail].iter().any(|earlier| earlier.device.is(&slot.device)),
        nic: nearest_nic(&members[rail].1.machine, slot, size),
    };
    (Node { name, gpus: Ok(slots.iter().enumerate().map(gpu).collect()) }, slots)
}

fn nearest_nic(machine: &Machine, slot: &RankSlot, size: u64) -> Option<RailNic> {
    let is_switched_off = machine.host.environment.get("NCCL_IB_DISABLE").is_some_and(|value| value != "0");
    let is_held_to_rate = size >= SMALLEST_AT_LINE_RATE && !is_switched_off;
    let nearest = slot.device.record.nic.as_ref()?;
    let port = machine.host.nics.iter().find(|port| port.label() == nearest.label());
    let gb_per_s = port.and_then(|port| port.gbit_per_s).filter(|_| is_held_to_rate).map(|gbit| gbit / 8.0);
    Some(RailNic { name: nearest.label(), distance: nearest.path, gb_per_s })
}

impl Lead {
    /// `absent` are the ranks that never came, of which not even the node is known.
    fn new(
        session: &PeerSession,
        members: &[Result<Member, Error>],
        absent: Vec<usize>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let errors = || members.iter().filter_map(|member| member.as_ref().err());
        let started = members.iter().find_map(|member| member.as_ref().ok());
        let (None, Some(first)) = (errors().find(|error| matches!(error, Error::Usage(_))), started) else {
            return Err(errors().min_by_key(|error| !matches!(error, Error::Usage(_))).expect("there is one").clone());
        };
        let present = members.iter().enumerate().filter(|(rank, _)| absent.binary_search(rank).is_err());
        let by_node = present.into_group_map_by(|(rank, _)| session.nodes[*rank]).into_iter().sorted_by_key(|it| it.0);
        let mut names = HashSet::new();
        let node = |(first_rank, tasks): (usize, Tasks)| {
            let given = tasks.iter().find_map(|(_, member)| member.as_ref().ok()?.node_name.clone());
            let name = given.unwrap_or(session.hosts[first_rank].clone());
            let name = if names.insert(name.clone()) { name } else { format!("{name}-rank{first_rank}") };
            survey(name, &tasks, settings.size)
        };
        let (mut nodes, mut slots): (Vec<_>, Vec<_>) = by_node.map(node).unzip();

        let mut document = Document { host: first.machine.host.clone(), ..Document::new(Source::this_program()) };
        document.devices = slots.iter().flatten().map(|slot| slot.device.record.clone()).collect();
        document.devices = document.devices.into_iter().unique_by(|device| device.id.clone()).collect();
        Job::note_variables(&mut document);
        if !absent.is_empty() {
            let listed = std::env::var("SLURM_STEP_NODELIST").ok().and_then(|list| hostlist::parse(&list).ok());
            for name in listed.into_iter().flatten().filter(|name| !names.contains(name)) {
                nodes.push(Node { name, gpus: Err("none of its tasks came".into()) });
                slots.push(Vec::new());
            }
            document.findings.push(Finding::new(Severity::Fail, Facts::AbsentRanks { ranks: absent }));
        }
        let Settings { size, samples, tolerance, all_pairs, .. } = *settings;
        let search = Search::new(nodes, tolerance, all_pairs);
        Ok(Self {
            search,
            inputs: TrialInputs { slots, size, samples },
            document,
            allowances: settings.allowances.clone(),
        })
    }

    fn record(&mut self, trials: &[Trial], end: &RoundEnd) {
        let losses = end.losses();
        for (node, slots) in self.inputs.slots.iter().enumerate() {
            if let Some(loss) = slots.iter().find_map(|slot| losses.get(&slot.number)) {
                self.search.lose(node, loss.reason.clone());
            }
        }
        for trial in trials {
            let case = self.inputs.case(self.inputs.slots_of(trial));
            let row = end.of(&case).only_row(&case);
            let rate = row.result.clone().and_then(|it| it.bus_gb_per_s.ok_or(Fault::skipped("it gave no bandwidth")));
            self.search.record(trial.clone(), rate);
            self.document.results.push(row);
        }
    }

    fn next(&mut self) -> Next {
        let Some(trials) = self.search.next_round() else {
            self.document.complete = true;
            return Next::End(self.judged().verdict);
        };
        let Trial { scope, round, second_try, .. } = trials[0];
        log::info!(
            "round {round}: {} {scope}",
            counted(trials.len(), if second_try { "second trial" } else { "trial" })
        );
        Next::Round(trials)
    }

    fn judged(&self) -> Document {
        let mut document = self.document.clone();
        cluster::add_to(&mut document, &self.search);
        let gpus = document.gpus().len();
        document.coverage = coverage::measured(&document, GpuCounts { visible: gpus, installed: gpus });
        self.allowances.apply(&mut document);
        verdict::conclude(&mut document);
        document
    }
}

pub fn run(
    session: &PeerSession,
    member: &Result<Member, Error>,
    settings: &Settings,
    report: Result<&mut Report, Error>,
) -> Result<Verdict, Error> {
    let absent = session.losses().into_keys().collect();
    let mut lead = None;
    let (inputs, first) = session.decide_among_living(member, |members| {
        let lead = lead.insert(Lead::new(session, &joined::named(session, members), absent, settings)?);
        Ok((lead.inputs.clone(), lead.next()))
    })?;
    let report = report?;
    let ended = play(session, &inputs, first, settings.timeout, |trials, end| {
        let lead = lead.as_mut().expect("it is rank 0");
        lead.record(trials, end);
        if report.outputs.is_due() {
            // An error is ignored here: the last save reports it if it lasts.
            report.outputs.save(&lead.judged()).ok();
        }
        lead.next()
    });
    let Some(mut lead) = lead else { return ended };
    if let Err(Error::Failed(reason)) = &ended {
        lead.document.findings.push(Finding::new(Severity::Fail, Facts::CutShort { reason: reason.clone() }));
    }
    let reported = report.finish(&lead.judged());
    ended.and_then(|verdict| reported.map(|()| verdict))
}

/// `next` is called on rank 0 after each round.
fn play(
    session: &PeerSession,
    inputs: &TrialInputs,
    mut decision: Next,
    timeout: Duration,
    mut next: impl FnMut(&[Trial], &RoundEnd) -> Next,
) -> Result<Verdict, Error> {
    let is_own = |slot: &RankSlot| slot.number == session.group.rank();
    let slots = || inputs.slots.iter().flatten();
    let on_own_gpu = |own: &RankSlot| inputs.case(slots().filter(|slot| slot.device.is(&own.device)));
    let most_shared = Vec::from_iter(slots().find(|slot| is_own(slot)).map(on_own_gpu));
    let mut supervisor = Supervisor::new(&most_shared, &session.folders, Some(session), timeout, None);
    let mut variables = Variables::new();
    loop {
        let trials = match decision {
            Next::Round(trials) => trials,
            Next::End(verdict) => return Ok(verdict),
        };
        let wanted = inputs.variables(trials[0].scope);
        if wanted != variables {
            variables = wanted;
            supervisor.restart_with(variables.clone());
        }
        let own = trials.iter().find(|trial| inputs.slots_of(trial).any(is_own));
        let own = own.map(|trial| inputs.case(inputs.slots_of(trial)));
        decision =
            supervisor.play_round(own.as_ref(), |end| next(&trials, &end)).inspect_err(|it| session.abandon(it))?;
    }
}
