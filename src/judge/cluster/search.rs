//! What to try next: each node alone, pairs of nodes, pairs on each rail, second tries, and then all together.

use super::record::{self, JudgedTrial, ScopeRecord, TrialResult};
use super::{Layout, Node};
use crate::model::{Fault, NodeProblem, Scope, Stage, Trial};
use crate::rounds::{all_pairs, doubling_pairs, pack};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// Up to this many nodes are tried in all pairs. In fewer rounds the good ones might never be paired, and then no node
/// would seem slow.
const FEW_NODES: usize = 8;
/// How often a node must be bad, with no partner to blame, before it is tried no more.
const TRIES_TO_BLAME: usize = 2;
/// Each try clears suspects, who then serve as partners, so a few are enough.
const MOST_RETRY_BATCHES: usize = 6;
/// How many slow pairs of each scope are tried again. They take a round each.
const MOST_PAIRS_RETRIED: usize = 3;
const MOST_TRIES_TOGETHER: usize = 3;

#[derive(PartialEq)]
enum Phase {
    Alone,
    PlanPairs,
    Pairs(Vec<[usize; 2]>),
    Rails,
    RetrySuspects,
    RetryPairs,
    /// On each rail, or else with all GPUs.
    Together {
        by_rail: bool,
    },
}

pub struct Search {
    pub(super) layout: Layout,
    pub(super) results: Vec<TrialResult>,
    /// The nodes that are out for a reason other than their trials.
    pub(super) left_out: BTreeMap<usize, NodeProblem>,
    tolerance: f64,
    wants_all_pairs: bool,
    phases: VecDeque<Phase>,
    planned: VecDeque<Vec<Trial>>,
    rounds: usize,
    /// By node, how its trials in the first of `pair_scopes` went.
    tallies: Vec<Tally>,
}

#[derive(Clone, Default)]
struct Tally {
    trials: usize,
    failures: usize,
}

fn trial(stage: Stage, rail: Option<usize>, nodes: impl IntoIterator<Item = usize>, second_try: bool) -> Trial {
    Trial { scope: Scope { stage, rail }, nodes: nodes.into_iter().sorted().collect(), round: 0, second_try }
}

const ALONE: Scope = Scope { stage: Stage::Alone, rail: None };

impl Search {
    /// `tolerance` is the fraction by which a trial may be slower than its equals.
    pub fn new(nodes: Vec<Node>, tolerance: f64, wants_all_pairs: bool) -> Self {
        let (layout, left_out) = Layout::new(nodes);
        let mut phases = VecDeque::from([Phase::Alone, Phase::Alone, Phase::PlanPairs, Phase::Rails]);
        phases.extend((0..MOST_RETRY_BATCHES).map(|_| Phase::RetrySuspects).chain([Phase::RetryPairs]));
        for by_rail in [true, false] {
            phases.extend((0..MOST_TRIES_TOGETHER).map(|_| Phase::Together { by_rail }));
        }
        let planned = VecDeque::new();
        let tallies = vec![Tally::default(); layout.nodes.len()];
        Self { layout, results: Vec::new(), left_out, tolerance, wants_all_pairs, phases, planned, rounds: 0, tallies }
    }

    /// Trials that can run at the same time, or `None` at the end. Each must be given to `record` before the next call.
    pub fn next_round(&mut self) -> Option<Vec<Trial>> {
        loop {
            let Some(mut round) = self.planned.pop_front() else {
                let phase = self.phases.pop_front()?;
                self.planned = self.plan(&phase).into();
                // With no new results, the repeats of a phase that planned nothing would plan nothing either.
                while self.planned.is_empty() && self.phases.pop_front_if(|next| *next == phase).is_some() {}
                continue;
            };
            round.retain(|trial| !self.has_lost_one(trial));
            if !round.is_empty() {
                self.rounds += 1;
                round.iter_mut().for_each(|trial| trial.round = self.rounds);
                return Some(round);
            }
        }
    }

    /// Leaves a node out from now on. Call it before recording the round in which the node was lost.
    pub fn lose(&mut self, node: usize, reason: String) {
        self.left_out.entry(node).or_insert(NodeProblem::Lost { reason });
    }

    /// `result` is the bus bandwidth in GB/s.
    pub fn record(&mut self, trial: Trial, result: Result<f64, Fault>) {
        let is_void = result.is_err() && self.has_lost_one(&trial);
        if !is_void && trial.scope == self.pair_scopes()[0] {
            let is_failure = result.as_ref().is_err_and(|fault| fault.status.is_failure());
            for &node in &trial.nodes {
                self.tallies[node].trials += 1;
                self.tallies[node].failures += usize::from(is_failure);
            }
        }
        self.results.push(TrialResult { is_void, trial, result });
    }

    fn has_lost_one(&self, trial: &Trial) -> bool {
        trial.nodes.iter().any(|node| self.left_out.contains_key(node))
    }

    pub(super) fn records(&self) -> BTreeMap<Scope, ScopeRecord<'_>> {
        record::judge(&self.results, &self.layout, self.tolerance)
    }

    /// The scopes in which pairs are tried: whole nodes, and then each rail. With one GPU to a node, only its rail.
    pub(super) fn pair_scopes(&self) -> Vec<Scope> {
        let rails = self.layout.rails.len();
        let whole = (rails > 1).then_some(None);
        whole.into_iter().chain((0..rails).map(Some)).map(|rail| Scope { stage: Stage::Pairs, rail }).collect()
    }

    /// The nodes that are still there, and were good alone.
    pub(super) fn candidates(&self, records: &BTreeMap<Scope, ScopeRecord>) -> Vec<usize> {
        let is_good = |node: &usize| records.get(&ALONE).is_none_or(|alone| alone.standings.cleared.contains(node));
        (0..self.layout.nodes.len()).filter(|node| !self.left_out.contains_key(node)).filter(is_good).collect()
    }

    fn plan(&mut self, phase: &Phase) -> Vec<Vec<Trial>> {
        // There can be as many of these phases as nodes, so they do without judging all trials again.
        if let Phase::Pairs(pairs) = phase {
            return pack(self.pairs(pairs), |trial| self.needs(trial));
        }
        let records = self.records();
        let nodes = self.candidates(&records);
        let trials = match *phase {
            Phase::Alone => self.alone(records.get(&ALONE)),
            Phase::PlanPairs => {
                let is_thorough = self.wants_all_pairs || nodes.len() <= FEW_NODES;
                let rounds = if is_thorough { all_pairs(nodes.len()) } else { doubling_pairs(nodes.len()) };
                for round in rounds.into_iter().rev() {
                    self.phases.push_front(Phase::Pairs(round.iter().map(|pair| pair.map(|at| nodes[at])).collect()));
                }
                Vec::new()
            }
            Phase::Pairs(_) => unreachable!("it was planned above"),
            Phase::Rails => {
                // Neighbours, whose traffic is the least likely to meet that of other pairs.
                let on = |scope: &Scope| {
                    nodes
                        .chunks_exact(2)
                        .map(|pair| trial(Stage::Pairs, scope.rail, pair.to_vec(), false))
                        .collect_vec()
                };
                self.pair_scopes()[1.min(self.layout.rails.len())..].iter().flat_map(on).collect()
            }
            Phase::RetrySuspects => {
                self.pair_scopes().into_iter().flat_map(|scope| retries(scope, records.get(&scope), &nodes)).collect()
            }
            Phase::RetryPairs => {
                let of_pairs = records.iter().filter(|(scope, _)| scope.stage == Stage::Pairs);
                return of_pairs.flat_map(|(_, record)| slow_pairs(record)).map(|trial| vec![trial]).collect();
            }
            Phase::Together { by_rail } => self.together(&records, nodes, by_rail),
        };
        pack(trials, |trial| self.needs(trial))
    }

    /// The NICs that a trial occupies. A second try takes all those of its nodes, so that a bad rail cannot slow it.
    fn needs(&self, trial: &Trial) -> Vec<(usize, usize)> {
        let rails = &self.layout.rails;
        let own = trial.scope.rail.filter(|_| !trial.second_try);
        let nic_groups = own.map_or(&rails[..], |rail| &rails[rail..=rail]).iter().map(|rail| rail.nic_group);
        trial.nodes.iter().copied().cartesian_product(nic_groups).collect()
    }

    /// A trial for each node. The second time, only for those that were slow or unmeasured.
    fn alone(&self, record: Option<&ScopeRecord>) -> Vec<Trial> {
        let nodes = match record {
            _ if self.layout.rails.len() < 2 => Vec::new(),
            None => (0..self.layout.nodes.len()).collect(),
            Some(record) => {
                let slow = record.trials.iter().filter(|judged| judged.needs_retry());
                slow.map(|judged| judged.trial.nodes[0]).collect()
            }
        };
        let present = nodes.into_iter().filter(|node| !self.left_out.contains_key(node));
        present.map(|node| trial(Stage::Alone, None, [node], record.is_some())).collect()
    }

    /// A trial for each pair, but none for a node that has always failed: each hang costs the whole round a timeout.
    fn pairs(&self, pairs: &[[usize; 2]]) -> Vec<Trial> {
        let scope = self.pair_scopes()[0];
        let always_fails = |&node: &usize| {
            let Tally { trials, failures } = self.tallies[node];
            trials >= TRIES_TO_BLAME && failures == trials
        };
        let kept = pairs.iter().copied().filter(|pair| !pair.iter().any(always_fails));
        kept.map(|pair| trial(Stage::Pairs, scope.rail, pair, false)).collect()
    }

    /// Trials of all the nodes that `--exclude` leaves. A trial is repeated if it was slow, or lost a node.
    fn together(&self, records: &BTreeMap<Scope, ScopeRecord>, mut nodes: Vec<usize>, by_rail: bool) -> Vec<Trial> {
        let scopes = self.pair_scopes();
        let standings = |scope: &Scope| records.get(scope).map(|record| &record.standings);
        let is_cleared = |node: &usize| scopes.first().and_then(standings).is_some_and(|it| it.cleared.contains(node));
        nodes.retain(|node| {
            is_cleared(node) && !scopes.iter().filter_map(standings).any(|it| it.culprits.contains(node))
        });
        let working = scopes.iter().skip(1).filter(|scope| standings(scope).is_some_and(|it| !it.cleared.is_empty()));
        let rails = if by_rail { working.map(|scope| scope.rail).collect() } else { vec![None] };
        let next = |rail| {
            let second_try = match records.get(&Scope { stage: Stage::Together, rail }).map(|record| &record.trials[..])
            {
                None => false,
                Some([only]) if only.needs_retry() => true,
                Some(_) => return None,
            };
            Some(trial(Stage::Together, rail, nodes.clone(), second_try))
        };
        rails.into_iter().filter(|_| nodes.len() > 1).filter_map(next).collect()
    }
}

/// Pairs each node that is neither cleared nor blamed with the nearest cleared one that it has not been paired with.
fn retries(scope: Scope, record: Option<&ScopeRecord>, nodes: &[usize]) -> Vec<Trial> {
    let Some(record) = record else { return Vec::new() };
    let standings = &record.standings;
    let by_node = record.by_node();
    let (good, suspects): (Vec<usize>, Vec<_>) = nodes.iter().partition(|node| standings.cleared.contains(node));
    let mut free = &BTreeSet::from_iter(good) - &standings.culprits;
    let retry = |suspect: usize| {
        let own = by_node.get(&suspect).map_or(&[][..], Vec::as_slice);
        if own.iter().filter(|judged| standings.lone_suspect(&judged.trial.nodes).is_some()).count() >= TRIES_TO_BLAME {
            return None;
        }
        let has_met = |partner: usize| own.iter().any(|judged| judged.trial.nodes.contains(&partner));
        let partner = *free.iter().min_by_key(|&&partner| (has_met(partner), partner.abs_diff(suspect)))?;
        free.remove(&partner);
        Some(trial(Stage::Pairs, scope.rail, [suspect, partner], !own.is_empty()))
    };
    suspects.into_iter().filter_map(retry).collect()
}

/// The worst pairs that were slow with no node to blame. With the network to itself, a pair that only met others'
/// traffic is as fast as any.
fn slow_pairs(record: &ScopeRecord) -> Vec<Trial> {
    let is_only_slow = |trials: &Vec<&JudgedTrial>| trials.iter().all(|judged| judged.needs_retry());
    let slow = record.unexplained().into_iter().filter(is_only_slow).take(MOST_PAIRS_RETRIED);
    slow.map(|trials| Trial { second_try: true, ..trials[0].trial.clone() }).collect()
}
