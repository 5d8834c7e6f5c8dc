//! Cases that differ only in their devices, and that changed alike.

use crate::model::{Endpoint, Judgement, MatchedCase};
use itertools::Itertools;

/// Figures that differ by more than this factor are taken to be of different kinds of link, and are not grouped.
const OTHER_LEVEL: f64 = 1.25;

/// Indices into `cases`, each in exactly one group, in order of first appearance.
pub fn changed_alike(cases: &[MatchedCase], tolerance: f64) -> Vec<Vec<usize>> {
    let kind = |&at: &usize| {
        let MatchedCase { before, after, judgement, .. } = &cases[at];
        let is_local = after.key.parties.iter().all_equal();
        let shape = after.key.renamed(|end: &Endpoint| (end.is_gpu(), end.is_core()));
        (shape, is_local, *judgement, before.status(), after.status())
    };
    let by_ratio = |group: Vec<usize>| match cases[group[0]].judgement {
        Judgement::Same => vec![group],
        _ => near(group, 1.0 + tolerance.max(0.01), |at| cases[at].ratio),
    };
    let kinds = (0..cases.len()).into_group_map_by(kind).into_values();
    let groups = kinds.flat_map(by_ratio).flat_map(|group| near(group, OTHER_LEVEL, |at| cases[at].before_figure));
    groups.sorted().collect()
}

/// Divides a group into sets whose figures are within `factor` of the set's least.
fn near(mut group: Vec<usize>, factor: f64, figure: impl Fn(usize) -> Option<f64>) -> Vec<Vec<usize>> {
    let figure = |at| figure(at).unwrap_or(0.0);
    group.sort_by(|&one, &other| figure(one).total_cmp(&figure(other)));
    let mut sets: Vec<Vec<usize>> = Vec::new();
    for at in group {
        match sets.last_mut().filter(|set| figure(at) <= factor * figure(set[0])) {
            Some(set) => set.push(at),
            None => sets.push(vec![at]),
        }
    }
    sets.iter_mut().for_each(|set| set.sort_unstable());
    sets
}
