//! What to try next: each node alone, pairs of nodes, pairs on each rail, second tries, and then all together.

use super::record::{self, Judged, ScopeRecord, Tried};
use super::{Layout, Node};
use crate::model::{Fault, NodeProblem, Scope, Stage, Trial};
use crate::rounds::{all_pairs, doubling_pairs, pack};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// Among so few, the good nodes might never meet in a logarithm of rounds, and then nobody would seem slow.
const FEW_NODES: usize = 8;
/// How often a node must be bad, with no partner to blame, before it is tried no more.
const TRIES_TO_CONVICT: usize = 2;
/// Each try clears suspects, who then serve as partners, so a few are enough.
const MOST_RETRY_BATCHES: usize = 6;
/// Of each scope. They take a round each.
const MOST_PAIRS_RETRIED: usize = 3;
const MOST_TRIES_TOGETHER: usize = 3;

#[derive(PartialEq)]
enum Step {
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
    pub(super) tried: Vec<Tried>,
    /// The nodes that are out for a reason other than their trials.
    pub(super) left_out: BTreeMap<usize, NodeProblem>,
    tolerance: f64,
    wants_all_pairs: bool,
    steps: VecDeque<Step>,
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
        let mut steps = VecDeque::from([Step::Alone, Step::Alone, Step::PlanPairs, Step::Rails]);
        steps.extend((0..MOST_RETRY_BATCHES).map(|_| Step::RetrySuspects).chain([Step::RetryPairs]));
        for by_rail in [true, false] {
            steps.extend((0..MOST_TRIES_TOGETHER).map(|_| Step::Together { by_rail }));
        }
        let planned = VecDeque::new();
        let tallies = vec![Tally::default(); layout.nodes.len()];
        Self { layout, tried: Vec::new(), left_out, tolerance, wants_all_pairs, steps, planned, rounds: 0, tallies }
    }

    /// Trials that can run at the same time, or `None` at the end. Each must be given to `record` before the next call.
    pub fn next_round(&mut self) -> Option<Vec<Trial>> {
        loop {
            let Some(mut round) = self.planned.pop_front() else {
                let step = self.steps.pop_front()?;
                self.planned = self.plan(&step).into();
                // With no new results, the repeats of a step that planned nothing would plan nothing either.
                while self.planned.is_empty() && self.steps.pop_front_if(|next| *next == step).is_some() {}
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

    /// Call it before recording the round in which the node was lost.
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
        self.tried.push(Tried { is_void, trial, result });
    }

    fn has_lost_one(&self, trial: &Trial) -> bool {
        trial.nodes.iter().any(|node| self.left_out.contains_key(node))
    }

    pub(super) fn records(&self) -> BTreeMap<Scope, ScopeRecord<'_>> {
        record::judge(&self.tried, &self.layout, self.tolerance)
    }

    /// Whole nodes first. With one GPU to a node, that is its only rail.
    pub(super) fn pair_scopes(&self) -> Vec<Scope> {
        let rails = self.layout.rails.len();
        let whole = (rails > 1).then_some(None);
        whole.into_iter().chain((0..rails).map(Some)).map(|rail| Scope { stage: Stage::Pairs, rail }).collect()
    }

    /// Those that are still there, and were sound alone.
    pub(super) fn contestants(&self, records: &BTreeMap<Scope, ScopeRecord>) -> Vec<usize> {
        let is_sound = |node: &usize| records.get(&ALONE).is_none_or(|alone| alone.standings.cleared.contains(node));
        (0..self.layout.nodes.len()).filter(|node| !self.left_out.contains_key(node)).filter(is_sound).collect()
    }

    fn plan(&mut self, step: &Step) -> Vec<Vec<Trial>> {
        // There can be as many of these steps as nodes, so they do without judging all trials again.
        if let Step::Pairs(pairs) = step {
            return pack(self.pairs(pairs), |trial| self.needs(trial));
        }
        let records = self.records();
        let nodes = self.contestants(&records);
        let trials = match *step {
            Step::Alone => self.alone(records.get(&ALONE)),
            Step::PlanPairs => {
                let is_thorough = self.wants_all_pairs || nodes.len() <= FEW_NODES;
                let rounds = if is_thorough { all_pairs(nodes.len()) } else { doubling_pairs(nodes.len()) };
                for round in rounds.into_iter().rev() {
                    self.steps.push_front(Step::Pairs(round.iter().map(|pair| pair.map(|at| nodes[at])).collect()));
                }
                Vec::new()
            }
            Step::Pairs(_) => unreachable!("it was planned above"),
            Step::Rails => {
                // Neighbours, whose traffic is the least likely to meet that of other pairs.
                let on = |scope: &Scope| {
                    nodes
                        .chunks_exact(2)
                        .map(|pair| trial(Stage::Pairs, scope.rail, pair.to_vec(), false))
                        .collect_vec()
                };
                self.pair_scopes()[1.min(self.layout.rails.len())..].iter().flat_map(on).collect()
            }
            Step::RetrySuspects => {
                self.pair_scopes().into_iter().flat_map(|scope| retries(scope, records.get(&scope), &nodes)).collect()
            }
            Step::RetryPairs => {
                let of_pairs = records.iter().filter(|(scope, _)| scope.stage == Stage::Pairs);
                return of_pairs.flat_map(|(_, record)| slow_pairs(record)).map(|trial| vec![trial]).collect();
            }
            Step::Together { by_rail } => self.together(&records, nodes, by_rail),
        };
        pack(trials, |trial| self.needs(trial))
    }

    /// NICs, by node and lane. A second try has its nodes to itself, lest one bad rail slow another.
    fn needs(&self, trial: &Trial) -> Vec<(usize, usize)> {
        let rails = &self.layout.rails;
        let own = trial.scope.rail.filter(|_| !trial.second_try);
        let lanes = own.map_or(&rails[..], |rail| &rails[rail..=rail]).iter().map(|rail| rail.lane);
        trial.nodes.iter().copied().cartesian_product(lanes).collect()
    }

    /// Every node, and the second time those that deserve it.
    fn alone(&self, record: Option<&ScopeRecord>) -> Vec<Trial> {
        let nodes = match record {
            _ if self.layout.rails.len() < 2 => Vec::new(),
            None => (0..self.layout.nodes.len()).collect(),
            Some(record) => {
                let slow = record.trials.iter().filter(|judged| judged.deserves_another());
                slow.map(|judged| judged.trial.nodes[0]).collect()
            }
        };
        let present = nodes.into_iter().filter(|node| !self.left_out.contains_key(node));
        present.map(|node| trial(Stage::Alone, None, [node], record.is_some())).collect()
    }

    /// A node that has only ever failed sits out, since each hang costs the whole round a timeout.
    fn pairs(&self, pairs: &[[usize; 2]]) -> Vec<Trial> {
        let scope = self.pair_scopes()[0];
        let always_fails = |&node: &usize| {
            let Tally { trials, failures } = self.tallies[node];
            trials >= TRIES_TO_CONVICT && failures == trials
        };
        let hopeful = pairs.iter().copied().filter(|pair| !pair.iter().any(always_fails));
        hopeful.map(|pair| trial(Stage::Pairs, scope.rail, pair, false)).collect()
    }

    /// The nodes that are left after `--exclude`. A trial is repeated if it was slow, or lost a node.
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
                Some([only]) if only.deserves_another() => true,
                Some(_) => return None,
            };
            Some(trial(Stage::Together, rail, nodes.clone(), second_try))
        };
        rails.into_iter().filter(|_| nodes.len() > 1).filter_map(next).collect()
    }
}

/// Each node that is neither cleared nor convicted, with the nearest cleared one that it has not met.
fn retries(scope: Scope, record: Option<&ScopeRecord>, nodes: &[usize]) -> Vec<Trial> {
    let Some(record) = record else { return Vec::new() };
    let standings = &record.standings;
    let by_node = record.by_node();
    let (good, suspects): (Vec<usize>, Vec<_>) = nodes.iter().partition(|node| standings.cleared.contains(node));
    let mut free = &BTreeSet::from_iter(good) - &standings.culprits;
    let retry = |suspect: usize| {
        let own = by_node.get(&suspect).map_or(&[][..], Vec::as_slice);
        if own.iter().filter(|judged| standings.lone_suspect(&judged.trial.nodes).is_some()).count() >= TRIES_TO_CONVICT
        {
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
    let is_only_slow = |trials: &Vec<&Judged>| trials.iter().all(|judged| judged.deserves_another());
    let slow = record.unexplained().into_iter().filter(is_only_slow).take(MOST_PAIRS_RETRIED);
    slow.map(|trials| Trial { second_try: true, ..trials[0].trial.clone() }).collect()
}
