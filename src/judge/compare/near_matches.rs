//! Pairs up cases that measure the same thing in different ways, so that they can be shown side by side.

use crate::model::{Axis, CaseKey, MethodDifference, Setting, Spec, Test};
use std::collections::HashMap;
use strum::VariantArray;

/// With the numbers that `Pairing` gives its devices.
type PairedKey = CaseKey<Option<usize>>;

/// With more candidate pairs than this, the rows are listed as unmatched instead.
const MOST_CANDIDATES: usize = 100_000;

/// Pairs the unmatched `old` cases with unmatched `new` ones, the most similar first.
pub fn add_partners(old: &[PairedKey], new: &[PairedKey], partners: &mut [Option<usize>]) {
    let mut is_taken = vec![false; new.len()];
    partners.iter().flatten().for_each(|&partner| is_taken[partner] = true);
    let mut by_quantity: HashMap<_, [Vec<usize>; 2]> = HashMap::new();
    for (side, cases) in [old, new].into_iter().enumerate() {
        let is_free = |&at: &usize| if side == 0 { partners[at].is_none() } else { !is_taken[at] };
        for at in (0..cases.len()).filter(is_free) {
            by_quantity.entry(quantity(&cases[at])).or_default()[side].push(at);
        }
    }
    for [olds, news] in by_quantity.values().filter(|[olds, news]| olds.len() * news.len() <= MOST_CANDIDATES) {
        let pairs = olds.iter().flat_map(|&before| news.iter().map(move |&after| (before, after)));
        let mut candidates: Vec<_> =
            pairs.filter_map(|(before, after)| Some((distance(&old[before], &new[after])?, before, after))).collect();
        candidates.sort_unstable();
        for (_, before, after) in candidates {
            if partners[before].is_none() && !is_taken[after] {
                partners[before] = Some(after);
                is_taken[after] = true;
            }
        }
    }
}

/// What two cases must share to be shown side by side: a sum never stands beside one direction, nor a lone transfer
/// beside a contended one.
fn quantity(key: &PairedKey) -> impl std::hash::Hash + Eq + use<'_> {
    let spec = &key.spec;
    let size = key.size_bytes.filter(|_| key.test().is_collective());
    let ccl_check = if let Spec::CclCheck(spec) = spec { Some(spec.check) } else { None };
    let contention = spec.pattern().filter(|pattern| pattern.is_contended());
    let modes = [spec.is_both_ways(), spec.is_sum(), spec.is_under_load()];
    (key.test(), &*key.parties, size, spec.mechanism(), ccl_check, contention, modes)
}

/// Each axis on which the two differ, with its value on either side.
fn differing_settings<E>(old: &CaseKey<E>, new: &CaseKey<E>) -> impl Iterator<Item = [Option<Setting>; 2]> + use<E> {
    let sides = [old.settings(), new.settings()];
    let values =
        move |&axis: &Axis| sides.each_ref().map(|side| side.iter().find(|setting| setting.axis() == axis).cloned());
    Axis::VARIANTS.iter().map(values).filter(|[old, new]| old != new)
}

/// How much two cases differ, in settings and then in size; `None` if their sizes differ. A case without a size is
/// nearest to the smallest size for latency, and to the largest for bandwidth.
fn distance(old: &PairedKey, new: &PairedKey) -> Option<(usize, u64)> {
    let by_size = match (old.size_bytes, new.size_bytes) {
        (old, new) if old == new => 0,
        (Some(size), None) | (None, Some(size)) if old.test() == Test::Bandwidth => u64::MAX - size,
        (Some(size), None) | (None, Some(size)) => size,
        _ => return None,
    };
    // Another route is another path, which matters more than any setting.
    let by_route = if old.route.zip(new.route).is_some_and(|(old, new)| old != new) { 100 } else { 0 };
    Some((by_route + differing_settings(old, new).flatten().flatten().count(), by_size))
}

/// How two cases differ; `None` if they are one case.
pub fn differences(old: &PairedKey, new: &PairedKey) -> Option<Vec<MethodDifference>> {
    if old == new {
        return None;
    }
    // Another tool states few of our settings, so one that only a single side has is no difference.
    let is_one_tool = old.method == new.method;
    let counts = |stated: [bool; 2]| is_one_tool || stated == [true; 2];
    let is_method = |sides: &[Option<Setting>; 2]| sides.iter().flatten().any(|setting| setting.axis() == Axis::Method);
    let settings =
        differing_settings(old, new).filter(|sides| is_method(sides) || counts(sides.each_ref().map(Option::is_some)));
    let routes = [old.route, new.route];
    let sizes = [old.size_bytes, new.size_bytes];
    let reads = [old, new].map(|key| key.spec.is_read_latency());
    let others = [
        (routes[0] != routes[1] && counts(routes.map(|route| route.is_some())))
            .then_some(MethodDifference::Route(routes)),
        (sizes[0] != sizes[1] && counts(sizes.map(|size| size.is_some()))).then_some(MethodDifference::Size(sizes)),
        (reads[0] != reads[1]).then_some(MethodDifference::IsRead(reads)),
    ];
    Some(settings.map(MethodDifference::Setting).chain(others.into_iter().flatten()).collect())
}
