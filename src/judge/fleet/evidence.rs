//! What a vendor needs to know of a bad node: which GPUs are at fault, and their figures beside the fleet's.

use super::baseline::{Baselines, ComparedFigure};
use super::digest::{Digest, Figure, FleetCase};
use crate::model::{
    Evidence, FleetClass, GpuConfig, NodeFigure, NodePosition, PairFigure, PairMatrix, Parties, Pattern, Problem, Test,
};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap, HashSet};

/// `classes` are those of the whole fleet.
pub fn gather(
    digest: &Digest,
    problems: &[Problem],
    judged: &[ComparedFigure],
    baselines: &Baselines,
    classes: &[FleetClass],
) -> Evidence {
    let named: HashSet<&String> = problems.iter().flat_map(Problem::gpus).collect();
    let is_suspect = |&gpu: &usize| named.contains(&digest.gpus[gpu]) || digest.suspects.contains(&gpu);
    let lacked = problems.iter().flat_map(|problem| match problem {
        Problem::FewerGpus { missing, .. } => &missing[..],
        _ => &[],
    });
    Evidence {
        drivers: digest.drivers.clone(),
        gpus: digest.devices.clone(),
        suspects: (0..digest.gpus.len()).filter(is_suspect).map(|gpu| digest.devices[gpu].id.clone()).collect(),
        missing_gpus: lacked.chain(&digest.gpus_without_driver).unique().cloned().collect(),
        figures: figures(digest, judged, baselines, classes),
        matrix: matrix(digest, judged, baselines),
    }
}

/// The node's bandwidths and its other slow figures. A node that lacks a GPU is compared with the nodes that have all
/// of theirs.
fn figures(
    digest: &Digest,
    judged: &[ComparedFigure],
    baselines: &Baselines,
    classes: &[FleetClass],
) -> Vec<NodeFigure> {
    let lagging = judged.iter().filter(|figure| figure.lag.is_some());
    let lagging: Vec<_> = lagging.map(|judged| judged.case.class(judged.figure.link)).collect();
    let figure = |own: FleetClass| {
        let lags = lagging.contains(&own.key);
        let is_alike = |class: &&FleetClass| {
            let config = GpuConfig { gpus: own.key.config.gpus, ..class.key.config.clone() };
            class.key.case == own.key.case && config == own.key.config && class.nodes > 1
        };
        (lags || own.key.case.test == Test::Bandwidth).then(|| {
            let alike = classes.iter().filter(is_alike).max_by_key(|class| (class.key == own.key, class.nodes));
            let fleet_median = alike.map(|class| class.median);
            NodeFigure {
                case: own.key.case.clone(),
                metric: own.metric,
                median: own.median,
                worst: own.worst,
                fleet_median,
                lags,
            }
        })
    };
    baselines.classes(&[digest], &[""]).into_iter().filter_map(figure).sorted_by_key(|figure| !figure.lags).collect()
}

fn pair(case: &FleetCase) -> Option<[usize; 2]> {
    let is_alone = case.key.spec.pattern() == Some(Pattern::Pairs) && !case.key.spec.is_sum();
    match case.key.parties {
        Parties::Pair([NodePosition::Gpu(from), NodePosition::Gpu(to)]) if is_alone && from != to => Some([from, to]),
        _ => None,
    }
}

/// The node's pair bandwidth matrix. Of several, takes the one with the most slow pairs, and then the one with the
/// largest copies.
fn matrix(digest: &Digest, judged: &[ComparedFigure], baselines: &Baselines) -> Option<PairMatrix> {
    let verdicts: HashMap<_, _> = judged.iter().map(|judged| (judged.figure.case, judged)).collect();
    let lags = |figure: &Figure| verdicts.get(&figure.case).is_some_and(|judged| judged.lag.is_some());
    let mut ways: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for figure in &digest.figures {
        let case = baselines.case(figure);
        if let Some(ends) = pair(case) {
            ways.entry((case.key.size_bytes, case.key.settings())).or_default().push((ends, figure));
        }
    }
    let lag_count = |figures: &[(_, &Figure)]| figures.iter().filter(|(_, figure)| lags(figure)).count();
    let best = ways.into_iter().rev().max_by_key(|((size, _), figures)| (lag_count(figures), *size));
    let ((size_bytes, settings), figures) = best.unwrap_or_default();
    let blank = |ends: [usize; 2]| {
        let [from, to] = ends.map(|gpu| digest.devices[gpu].id.clone());
        PairFigure { from, to, gb_per_s: None, fleet_gb_per_s: None, lags: false, failure: None }
    };
    let mut cells = BTreeMap::new();
    for (ends, figure) in figures {
        let fleet_gb_per_s = verdicts.get(&figure.case).map(|judged| judged.usual);
        cells.insert(ends, PairFigure { gb_per_s: figure.value, fleet_gb_per_s, lags: lags(figure), ..blank(ends) });
    }
    for (&ends, &status) in &digest.failed_pairs {
        cells.insert(ends, PairFigure { failure: Some(status), ..blank(ends) });
    }
    (!cells.is_empty()).then(|| PairMatrix { size_bytes, settings, pairs: cells.into_values().collect() })
}
