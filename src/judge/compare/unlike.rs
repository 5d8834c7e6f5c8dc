//! Sets beside each other cases that ask the same question and were measured in different ways.

use crate::judge::repeats;
use crate::model::{Access, Settings, Test};
use crate::units;
use std::collections::{BTreeMap, BTreeSet, HashMap};

type Case<'a> = repeats::Case<'a, Option<usize>>;

/// Past this many pairings of one question, the rows are left to their own sides.
const MOST_CANDIDATES: usize = 100_000;

/// Finds partners among the `new` cases that have none, for the `old` that have none: the most similar first.
pub fn add_partners(old: &[Case], new: &[Case], partners: &mut [Option<usize>]) {
    let mut is_taken = vec![false; new.len()];
    partners.iter().flatten().for_each(|&partner| is_taken[partner] = true);
    let mut questions: HashMap<_, [Vec<usize>; 2]> = HashMap::new();
    for (side, cases) in [old, new].into_iter().enumerate() {
        let is_free = |&at: &usize| if side == 0 { partners[at].is_none() } else { !is_taken[at] };
        for at in (0..cases.len()).filter(is_free) {
            questions.entry(question(&cases[at])).or_default()[side].push(at);
        }
    }
    for [olds, news] in questions.values().filter(|[olds, news]| olds.len() * news.len() <= MOST_CANDIDATES) {
        let pairs = olds.iter().flat_map(|&before| news.iter().map(move |&after| (before, after)));
        let mut candidates: Vec<_> =
            pairs.filter_map(|(before, after)| Some((distance(&old[before], &new[after])?, before, after))).collect();
        candidates.sort_unstable();
        for (_, before, after) in candidates {
            if partners[before].is_none() && !is_taken[after] {
                (partners[before], is_taken[after]) = (Some(after), true);
            }
        }
    }
}

/// What no difference of method can bridge: a sum never stands beside one direction, nor a pair beside a crowd.
fn question<'a>(case: &'a Case) -> impl std::hash::Hash + Eq + use<'a> {
    let Settings { mechanism, ref contract, pattern, both_ways, summed, under_load, .. } = *case.settings;
    let crowd = pattern.filter(|pattern| pattern.is_contended());
    let size = case.size_bytes.filter(|_| case.test.is_collective());
    let flags = [both_ways, summed, under_load].map(Option::unwrap_or_default);
    (case.test, &case.devices, size, mechanism, contract, crowd, flags)
}

/// A tool that prints no size times the smallest transfer for latency, and a large one for bandwidth.
fn distance(old: &Case, new: &Case) -> Option<(usize, u64)> {
    let by_size = match (old.size_bytes, new.size_bytes) {
        (old, new) if old == new => 0,
        (Some(size), None) | (None, Some(size)) if old.test == Test::Bandwidth => u64::MAX - size,
        (Some(size), None) | (None, Some(size)) => size,
        _ => return None,
    };
    // Another route is another path, which matters more than any setting.
    let by_route = if old.route.zip(new.route).is_some_and(|(old, new)| old != new) { 100 } else { 0 };
    let [old, new] = [old, new].map(|case| case.settings.by_name());
    let differs = |name: &&String| old.get(*name) != new.get(*name);
    Some((by_route + old.keys().filter(differs).count() + new.keys().filter(differs).count(), by_size))
}

/// How two cases differ, in words; `None` if they are one case.
pub fn differences(old: &Case, new: &Case) -> Option<String> {
    if old == new {
        return None;
    }
    let is_one_tool = old.settings.method == new.settings.method;
    let [old, new] = [old, new].map(facts);
    let words = old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(|name| {
        // Another tool is silent on most of our settings, which is no news.
        let (old, new) = match (old.get(name), new.get(name)) {
            (old, new) if old == new => return None,
            (None, _) | (_, None) if !is_one_tool => return None,
            (old, new) => (old.map_or("unset", String::as_str), new.map_or("unset", String::as_str)),
        };
        Some(format!("{name}: {old} against {new}"))
    });
    Some(words.collect::<Vec<_>>().join("; "))
}

fn facts(case: &Case) -> BTreeMap<String, String> {
    let mut facts = case.settings.by_name();
    facts.entry("method".into()).or_insert(env!("CARGO_PKG_NAME").into());
    facts.extend(case.route.map(|route| ("route".into(), route.to_string())));
    facts.extend(case.size_bytes.map(|size| ("size".into(), units::size(size))));
    if case.test == Test::Latency {
        let span = if case.settings.access == Some(Access::Read) { "a read's round trip" } else { "one way" };
        facts.insert("timed".into(), span.into());
    }
    facts
}
