//! The best set of each size among those that ran a collective by themselves.

use super::visibility;
use crate::model::{Document, Finding, Measurement, Route, Settings, Severity};
use itertools::Itertools;
use std::collections::HashMap;

/// Sets this close to the best are its equals, and the first of them is named, so that two runs give the same line.
const EQUAL: f64 = 1.03;

struct Candidate<'a> {
    rows: Vec<&'a Measurement>,
    /// Its time over the best set's, in the case where it does worst.
    behind: f64,
}

fn median_ns(row: &Measurement) -> Option<f64> {
    row.time_ns?.p50
}

/// A pair that failed any test rules out every set that holds it, however fast.
fn holds_a_bad_pair(set: &[String], document: &Document) -> bool {
    let failed = document.results.iter().filter(|row| row.status.is_failure() && row.devices.len() == 2);
    failed.into_iter().any(|row| row.devices.iter().all(|id| set.contains(id)))
}

fn candidates<'a>(rows: &[&'a Measurement], document: &Document) -> Vec<Candidate<'a>> {
    let of_set = |set| rows.iter().copied().filter(|row| row.devices == set).collect::<Vec<_>>();
    let sets = rows.iter().map(|row| &row.devices[..]).unique().filter(|set| !holds_a_bad_pair(set, document));
    let sound: Vec<_> = sets.map(of_set).filter(|rows| rows.iter().all(|row| median_ns(row).is_some())).collect();
    let case = |row: &Measurement| (row.test, row.size_bytes, Settings { flag_memory: None, ..row.settings.clone() });
    let mut best = HashMap::new();
    for (row, ns) in sound.iter().flatten().filter_map(|row| Some((row, median_ns(row)?))) {
        best.entry(case(row)).and_modify(|least| *least = ns.min(*least)).or_insert(ns);
    }
    let behind = |rows: &[&Measurement]| {
        rows.iter().filter_map(|row| Some(median_ns(row)? / best[&case(row)])).fold(1.0, f64::max)
    };
    sound.into_iter().map(|rows| Candidate { behind: behind(&rows), rows }).collect()
}

fn finding(size: usize, rows: &[&Measurement], document: &Document) -> Finding {
    let note = |message| Finding::new("best-gpus", Severity::Note, message);
    let candidates = candidates(rows, document);
    let Some((least, most)) = candidates.iter().map(|set| set.behind).minmax().into_option() else {
        return note(format!("no set of {size} GPUs ran without a fault"));
    };
    let best = candidates.iter().find(|set| set.behind <= least * EQUAL).expect("the best is its own equal");
    let set = &best.rows[0].devices;
    let count = candidates.len();
    let standing = match count {
        1 => "it is the only such set that ran".into(),
        _ if most <= least * EQUAL => format!("all {count} sets that ran are within {:.0}%", (EQUAL - 1.0) * 100.0),
        _ => format!("the slowest of {count} sets takes {:.2} times as long", most / best.behind),
    };
    let route = if best.rows[0].route == Some(Route::Host) { ", through the host" } else { "" };
    let message = format!("the best {size} GPUs under simultaneous load are {}{route}; {standing}", set.join(", "));
    note(message).about(set).advising(visibility::line(set, &document.host.environment))
}

pub fn findings(document: &Document) -> Vec<Finding> {
    let rows = document.results.iter().filter(|row| row.settings.subset == Some(true));
    let by_size = rows.into_group_map_by(|row| row.devices.len()).into_iter().sorted_by_key(|&(size, _)| size);
    by_size.map(|(size, rows)| finding(size, &rows, document)).collect()
}
