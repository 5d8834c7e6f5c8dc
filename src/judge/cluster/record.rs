//! The trials so far, each compared with others of its kind.

use super::Layout;
use crate::judge::culprits::Standings;
use crate::judge::speed::upper_quartile;
use crate::model::{Fault, Scope, Stage, Symptom, Trial};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};

pub struct TrialResult {
    pub trial: Trial,
    /// Its bus bandwidth in GB/s.
    pub result: Result<f64, Fault>,
    /// One of its nodes was lost meanwhile, so it says nothing of the others.
    pub is_void: bool,
}

pub struct JudgedTrial<'a> {
    /// Its index among all trials.
    pub index: usize,
    pub trial: &'a Trial,
    /// `None` where it was good.
    pub symptom: Option<Symptom>,
}

impl JudgedTrial<'_> {
    pub fn is_failure(&self) -> bool {
        matches!(self.symptom, Some(Symptom::Broken { status, .. }) if status.is_failure())
    }

    pub fn is_slow(&self) -> bool {
        matches!(self.symptom, Some(Symptom::Slow { .. }))
    }

    /// It was slow or could not be measured, either of which may be temporary.
    pub fn needs_retry(&self) -> bool {
        self.symptom.is_some() && !self.is_failure()
    }
}

/// A sort key: what failed comes first, then what is slow, then what could not be measured.
pub fn worst_first(symptom: &Symptom) -> u64 {
    let share = match symptom {
        Symptom::Slow { bus_gb_per_s, usual_gb_per_s } => bus_gb_per_s / usual_gb_per_s,
        Symptom::Broken { status, .. } => f64::from(!status.is_failure()),
    };
    share.to_bits()
}

/// The trials of one scope, and what they say of the nodes.
pub struct ScopeRecord<'a> {
    pub trials: Vec<JudgedTrial<'a>>,
    pub standings: Standings<usize>,
    /// `None` where none gave a figure.
    pub usual_gb_per_s: Option<f64>,
}

impl ScopeRecord<'_> {
    /// By node, the trials that it took part in.
    pub fn by_node(&self) -> HashMap<usize, Vec<&JudgedTrial<'_>>> {
        self.trials
            .iter()
            .flat_map(|judged| judged.trial.nodes.iter().map(move |&node| (node, judged)))
            .into_group_map()
    }

    /// The trials of each set of nodes that had a bad one for which no node is to blame, the worst set first.
    pub fn unexplained(&self) -> Vec<Vec<&JudgedTrial<'_>>> {
        let blameless = self.trials.iter().filter(|judged| !self.standings.has_culprit(&judged.trial.nodes));
        let sets = blameless.into_group_map_by(|judged| &judged.trial.nodes).into_values();
        let worst =
            |trials: &[&JudgedTrial]| trials.iter().filter_map(|judged| judged.symptom.as_ref()).map(worst_first).min();
        sets.filter(|trials| worst(trials).is_some()).sorted_by_key(|trials| (worst(trials), trials[0].index)).collect()
    }
}

/// Nodes that were good at times, but failed with several partners that failed with nobody else.
fn flaky(trials: &[JudgedTrial], standings: &Standings<usize>) -> Vec<usize> {
    let failed = trials.iter().filter(|judged| judged.is_failure() && judged.trial.scope.stage == Stage::Pairs);
    let pairs = failed.map(|judged| &judged.trial.nodes).filter(|nodes| !standings.has_culprit(nodes));
    let partners = pairs.flat_map(|nodes| [(nodes[0], nodes[1]), (nodes[1], nodes[0])]).unique().into_group_map();
    let is_flaky = |node: &usize| {
        let only_with_it = partners[node].iter().filter(|partner| partners[partner].len() == 1);
        standings.cleared.contains(node) && only_with_it.count() > 1
    };
    partners.keys().copied().filter(is_flaky).collect()
}

/// A trial is slow if it is more than `tolerance` below the usual, which is the upper quartile of each node's best. The
/// many second tries of a bad node then do not lower it.
pub fn judge<'a>(tried: &'a [TrialResult], layout: &Layout, tolerance: f64) -> BTreeMap<Scope, ScopeRecord<'a>> {
    let counted = || tried.iter().enumerate().filter(|(_, tried)| !tried.is_void);
    let kind = |scope: Scope| (scope.stage, scope.rail.map(|rail| layout.rails[rail].kind));
    let figures = counted().filter_map(|(_, tried)| Some((&tried.trial, *tried.result.as_ref().ok()?)));
    let of_nodes = figures.flat_map(|(trial, rate)| trial.nodes.iter().map(move |node| ((trial.scope, node), rate)));
    let best = of_nodes.into_grouping_map().max_by(|_, one, other| one.total_cmp(other));
    let by_kind = best.into_iter().map(|((scope, _), rate)| (kind(scope), rate)).into_group_map();
    let usual: HashMap<_, _> = by_kind.into_iter().map(|(kind, rates)| (kind, upper_quartile(rates))).collect();

    let record = |(scope, tried): (Scope, Vec<(usize, &'a TrialResult)>)| {
        let usual = usual.get(&kind(scope)).copied().flatten();
        let judge = |(index, tried): (usize, &'a TrialResult)| {
            let symptom = match &tried.result {
                Err(Fault { status, reason, .. }) => Some(Symptom::Broken { status: *status, reason: reason.clone() }),
                Ok(rate) => usual
                    .filter(|usual| *rate < (1.0 - tolerance) * usual)
                    .map(|usual_gb_per_s| Symptom::Slow { bus_gb_per_s: *rate, usual_gb_per_s }),
            };
            JudgedTrial { index, trial: &tried.trial, symptom }
        };
        let trials = tried.into_iter().map(judge).collect_vec();
        let mut standings =
            Standings::of(&trials.iter().map(|it| (&it.trial.nodes[..], it.symptom.is_none())).collect_vec());
        // What no node can do, such as loading the library, is no node's fault.
        if scope.stage == Stage::Together || standings.cleared.is_empty() {
            standings.culprits.clear();
        }
        standings.culprits.extend(flaky(&trials, &standings));
        (scope, ScopeRecord { trials, standings, usual_gb_per_s: usual })
    };
    counted().into_group_map_by(|(_, tried)| tried.trial.scope).into_iter().map(record).collect()
}
