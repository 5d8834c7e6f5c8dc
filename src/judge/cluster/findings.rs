//! What a search has shown, as findings and as the last line.

use super::Search;
use super::record::{JudgedTrial, ScopeRecord, worst_first};
use crate::judge::fleet::hostlist;
use crate::model::*;
use itertools::Itertools;
use std::collections::{BTreeMap, HashSet};

const NAMED_FINDINGS: usize = 3;
/// Shares of a NIC's rate. Without GPUDirect a good rail may fall below the first; over sockets, below the second.
const SUSPICIOUS_SHARE: f64 = 0.5;
const FAILING_SHARE: f64 = 0.25;

type Records<'a> = BTreeMap<Scope, ScopeRecord<'a>>;

fn severity(symptom: &Symptom) -> Severity {
    match symptom {
        Symptom::Broken { status, .. } if !status.is_failure() => Severity::Unmeasured,
        _ => Severity::Fail,
    }
}

/// A failure if there is one. Otherwise the best figure, which is the least likely to have been lowered by a partner.
fn representative_symptom(trials: &[&JudgedTrial]) -> Option<Symptom> {
    let symptoms = || trials.iter().filter_map(|judged| judged.symptom.as_ref());
    let failure = symptoms().rfind(|symptom| matches!(symptom, Symptom::Broken { status, .. } if status.is_failure()));
    let slow = symptoms().filter(|symptom| matches!(symptom, Symptom::Slow { .. })).max_by_key(|it| worst_first(it));
    failure.or(slow).or(symptoms().next()).cloned()
}

/// For each culprit, its count of partners, and how it did with those that are cleared.
fn blamed_nodes(record: &ScopeRecord) -> BTreeMap<usize, (usize, Symptom)> {
    let by_node = record.by_node();
    let blame = |&node: &usize| {
        let partners = by_node[&node].iter().flat_map(|judged| &judged.trial.nodes).unique().count() - 1;
        let with_cleared = by_node[&node].iter().filter(|it| record.standings.lone_suspect(&it.trial.nodes).is_some());
        Some((node, (partners, representative_symptom(&with_cleared.copied().collect_vec())?)))
    };
    record.standings.culprits.difference(&record.standings.cleared).filter_map(blame).collect()
}

/// The culprits that were good at times.
fn flaky_nodes(record: &ScopeRecord) -> Vec<(usize, NodeProblem)> {
    let by_node = record.by_node();
    let problem = |&node: &usize| {
        let own = &by_node[&node];
        let failures = own.iter().filter(|judged| judged.is_failure()).count();
        Some((node, NodeProblem::Flaky { failures, trials: own.len(), symptom: representative_symptom(own)? }))
    };
    record.standings.culprits.intersection(&record.standings.cleared).filter_map(problem).collect()
}

fn node_problems(search: &Search, records: &Records) -> BTreeMap<usize, NodeProblem> {
    let mut problems = BTreeMap::new();
    let blamed = records.iter().flat_map(|(&scope, record)| {
        blamed_nodes(record).into_iter().map(move |(node, (partners, symptom))| (node, (scope, partners, symptom)))
    });
    for (node, all) in blamed.into_group_map() {
        // Prefer a rail's symptom, whose figure is that of one NIC.
        let worst = all.iter().min_by_key(|(scope, _, symptom)| (scope.rail.is_none(), worst_first(symptom)));
        let (scope, partners, symptom) = worst.expect("there is one").clone();
        let rail = |rail| Rail { rail, nic: search.layout.nic(node, rail).map(|nic| nic.name.clone()) };
        let rails = all.iter().filter_map(|(scope, ..)| scope.rail).map(rail).collect();
        let problem = match scope.stage {
            Stage::Alone => NodeProblem::Alone(symptom),
            _ => NodeProblem::WithEveryPartner { partners, rails, rail_count: search.layout.rails.len(), symptom },
        };
        problems.insert(node, problem);
    }
    for (node, problem) in records.values().flat_map(flaky_nodes) {
        problems.entry(node).or_insert(problem);
    }
    // A node is unjudged only where others are cleared. Otherwise the finding on the pairs covers all nodes.
    let is_open = |node: &usize, scope: &Scope| {
        let cleared = records.get(scope).map(|record| &record.standings.cleared);
        cleared.is_none_or(|cleared| !cleared.is_empty() && !cleared.contains(node))
    };
    let scopes = search.pair_scopes();
    for node in search.candidates(records).into_iter().filter(|node| scopes.iter().any(|scope| is_open(node, scope))) {
        problems.entry(node).or_insert(NodeProblem::Unjudged);
    }
    problems.extend(search.left_out.clone());
    problems
}

fn of_node(name: &str, problem: NodeProblem) -> Finding {
    let severity = match &problem {
        NodeProblem::Lost { .. } | NodeProblem::FewerGpus { .. } | NodeProblem::Flaky { .. } => Severity::Fail,
        NodeProblem::Unlike | NodeProblem::Unjudged => Severity::Unmeasured,
        NodeProblem::Alone(symptom) | NodeProblem::WithEveryPartner { symptom, .. } => severity(symptom),
    };
    Finding::new(severity, Facts::BadNode { node: name.into(), problem })
}

/// The bad pairs for which no node is to blame: one finding for those that are surely bad, and one for those that may
/// only have met others' traffic.
fn of_pairs(search: &Search, scope: Scope, record: &ScopeRecord) -> Vec<Finding> {
    let is_confirmed = |trials: &Vec<&JudgedTrial>| {
        let is_always_slow = trials.iter().all(|judged| judged.symptom.is_some());
        trials.iter().any(|judged| judged.is_failure()) || is_always_slow && trials.len() > 1
    };
    let are_all = record.standings.cleared.is_empty();
    let (mut sure, mut unsure): (Vec<_>, Vec<_>) = record.unexplained().into_iter().partition(is_confirmed);
    unsure.retain(|trials| trials.iter().any(|judged| judged.is_slow()));
    if are_all && !sure.is_empty() {
        sure.append(&mut unsure);
    }
    let finding = |(sets, are_confirmed): (Vec<Vec<&JudgedTrial>>, bool)| {
        let symptom = representative_symptom(sets.first()?)?;
        let names =
            |trials: &Vec<&JudgedTrial>| [0, 1].map(|at| search.layout.nodes[trials[0].trial.nodes[at]].name.clone());
        let severity = if are_confirmed { severity(&symptom) } else { Severity::Suspicion };
        let rail = scope.rail.filter(|_| search.layout.rails.len() > 1);
        let pairs = BadPairs { rail, pairs: sets.iter().map(names).collect(), are_all, are_confirmed, symptom };
        Some(Finding::new(severity, Facts::BadPairs(pairs)))
    };
    [(sure, true), (unsure, false)].into_iter().filter_map(finding).collect()
}

/// A rail on which all nodes together were slow at both tries.
fn of_whole_rail(scope: Scope, record: &ScopeRecord) -> Option<Finding> {
    let symptom =
        representative_symptom(&record.trials.iter().collect_vec()).filter(|_| record.standings.cleared.is_empty());
    let Symptom::Slow { bus_gb_per_s, usual_gb_per_s } = symptom? else { return None };
    let slow = SlowRail { rails: vec![scope.rail?], bus_gb_per_s, usual_gb_per_s, against: RailYardstick::OtherRails };
    Some(Finding::new(Severity::Fail, Facts::SlowRail(slow)))
}

/// Rails that are far below their NICs' rate. Nothing else shows a fault that slows all nodes alike.
fn below_nominal(search: &Search, records: &Records) -> Vec<Finding> {
    let by_kind = search.layout.rails.iter().enumerate().into_group_map_by(|(_, rail)| rail.kind);
    let finding = |rails: Vec<(usize, &super::layout::RailLayout)>| {
        let (first, layout) = rails[0];
        let bus_gb_per_s = records.get(&Scope { stage: Stage::Pairs, rail: Some(first) })?.usual_gb_per_s?;
        let usual_gb_per_s = layout.nominal_gb_per_s.filter(|nominal| bus_gb_per_s < SUSPICIOUS_SHARE * nominal)?;
        let severity = if bus_gb_per_s < FAILING_SHARE * usual_gb_per_s { Severity::Fail } else { Severity::Suspicion };
        let rails = rails.iter().map(|&(rail, _)| rail).collect();
        let slow = SlowRail { rails, bus_gb_per_s, usual_gb_per_s, against: RailYardstick::Nominal };
        Some(Finding::new(severity, Facts::SlowRail(slow)))
    };
    by_kind.into_values().sorted_by_key(|rails| rails[0].0).filter_map(finding).collect()
}

/// `document` has a row for each trial, in their order. Before the search has ended, only lost nodes are named.
pub fn add_to(document: &mut Document, search: &Search) {
    let records = search.records();
    for record in records.values() {
        let measured = record.trials.iter().filter(|judged| document.results[judged.index].result.is_ok());
        let measured: HashSet<_> = measured.map(|judged| &judged.trial.nodes).collect();
        for judged in &record.trials {
            let row = &mut document.results[judged.index];
            row.details.lagging = judged.is_slow();
            // A trial without a figure does not count if another try of it gave one.
            row.optional = row.result.is_err() && measured.contains(&judged.trial.nodes);
        }
    }
    let names = search.layout.nodes.iter().map(|node| node.name.clone()).collect_vec();
    let problems = if document.complete { node_problems(search, &records) } else { search.left_out.clone() };
    let of_nodes = problems.into_iter().map(|(node, problem)| (node, of_node(&names[node], problem))).collect_vec();
    let at_fault = of_nodes.iter().filter(|(_, finding)| finding.severity == Severity::Fail);
    let exclude = hostlist::fold(at_fault.map(|(node, _)| &*names[*node]));
    document.findings.extend(of_nodes.into_iter().map(|(_, finding)| finding));
    if document.complete {
        for (&scope, record) in &records {
            match scope.stage {
                Stage::Alone => {}
                Stage::Pairs => document.findings.extend(of_pairs(search, scope, record)),
                Stage::Together => document.findings.extend(of_whole_rail(scope, record)),
            }
        }
        document.findings.extend(below_nominal(search, &records));
    }
    let trials = search.results.iter().map(|tried| tried.trial.clone()).collect();
    document.cluster = Some(Cluster { nodes: names, trials, exclude });
}

/// `None` unless it is a cluster's result that passes, or whose verdict comes from the `findings` on its nodes.
pub fn summary<'a>(document: &Document, findings: impl Iterator<Item = &'a Finding>) -> Option<Summary> {
    let cluster = document.cluster.as_ref()?;
    let is_ours = |finding: &&Finding| {
        matches!(
            finding.kind(),
            FindingKind::AbsentRanks | FindingKind::BadNode | FindingKind::BadPairs | FindingKind::SlowRail
        )
    };
    let findings = findings.filter(|finding| is_ours(finding) && document.verdict != Verdict::Pass).collect_vec();
    let everything = Scope { stage: Stage::Together, rail: None };
    let last = cluster.trials.iter().zip(&document.results).rfind(|(trial, _)| trial.scope == everything);
    let summary = ClusterSummary {
        nodes: cluster.nodes.len(),
        rounds: cluster.trials.last().map_or(0, |trial| trial.round),
        together_gb_per_s: last.and_then(|(_, row)| row.bus_gb_per_s()),
        worst: findings.iter().take(NAMED_FINDINGS).copied().cloned().collect(),
        more: findings.len().saturating_sub(NAMED_FINDINGS),
        exclude: cluster.exclude.clone(),
    };
    (document.verdict == Verdict::Pass || !findings.is_empty()).then(|| Summary::Cluster(summary.into()))
}
