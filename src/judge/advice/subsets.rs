//! Picks the best set of GPUs of each size, among the subsets that each ran a collective alone.

use super::visibility;
use crate::model::{BestSet, CaseKey, Document, Endpoint, Facts, Finding, Row, Severity};
use itertools::Itertools;
use std::collections::HashMap;

struct Candidate<'a> {
    rows: Vec<&'a Row>,
    /// Its time over the best set's, in the case where it does worst.
    behind: f64,
}

/// A pair that failed any test rules out every set that holds it, however fast.
fn holds_a_bad_pair(set: &[Endpoint], document: &Document) -> bool {
    let mut failed = document.results.iter().filter(|row| row.is_failure() && row.key.parties.len() == 2);
    failed.any(|row| row.key.parties.iter().all(|id| set.contains(id)))
}

fn candidates<'a>(rows: &[&'a Row], document: &Document) -> Vec<Candidate<'a>> {
    let of_set = |set| rows.iter().copied().filter(|row| &row.key.parties == set).collect::<Vec<_>>();
    let sets = rows.iter().map(|row| &row.key.parties).unique().filter(|set| !holds_a_bad_pair(set, document));
    let sound: Vec<_> = sets.map(of_set).filter(|rows| rows.iter().all(|row| row.median_ns().is_some())).collect();
    // Sets are compared even where their GPUs force different routes or kinds of memory.
    let case =
        |row: &Row| CaseKey { route: None, flag_memory: None, sharing: Default::default(), ..row.key.anonymous() };
    let mut best = HashMap::new();
    for (row, ns) in sound.iter().flatten().filter_map(|row| Some((row, row.median_ns()?))) {
        best.entry(case(row)).and_modify(|least| *least = ns.min(*least)).or_insert(ns);
    }
    let behind =
        |rows: &[&Row]| rows.iter().filter_map(|row| Some(row.median_ns()? / best[&case(row)])).fold(1.0, f64::max);
    sound.into_iter().map(|rows| Candidate { behind: behind(&rows), rows }).collect()
}

fn finding(size: usize, rows: &[&Row], document: &Document) -> Finding {
    let note = |best| Finding::new(Severity::Note, Facts::BestGpus { size, best });
    let candidates = candidates(rows, document);
    let Some((least, most)) = candidates.iter().map(|set| set.behind).minmax().into_option() else { return note(None) };
    // Of sets that are about equally fast, name the first, so that two runs give the same advice.
    let best = candidates.iter().find(|set| set.behind <= least * BestSet::EQUAL).expect("the best is its own equal");
    let key = &best.rows[0].key;
    let set = BestSet {
        sets_measured: candidates.len(),
        slowest_ratio: (most > least * BestSet::EQUAL).then(|| most / best.behind),
        route: key.route,
        variables: visibility::variables(&key.parties, &document.host.environment),
    };
    note(Some(set)).about(key.parties.iter())
}

pub fn findings(document: &Document) -> Vec<Finding> {
    let rows = document.results.iter().filter(|row| row.key.is_subset);
    let by_size = rows.into_group_map_by(|row| row.key.parties.len()).into_iter().sorted_by_key(|&(size, _)| size);
    by_size.map(|(size, rows)| finding(size, &rows, document)).collect()
}
