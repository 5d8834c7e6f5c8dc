//! Rows that measure the same case, as a long run or a second try leaves them, made into one.

use crate::model::{HOST, Measurement, Metric, Pattern, Route, Samples, Settings, Status, Test};
use std::borrow::Cow;
use std::collections::HashMap;

/// What must be equal for two figures to be of one case. `D` is a device, in whatever way the caller names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Case<'a, D> {
    pub test: Test,
    pub devices: Vec<D>,
    pub route: Option<Route>,
    pub size_bytes: Option<u64>,
    pub settings: &'a Settings,
}

impl<'a, D: Ord> Case<'a, D> {
    /// Devices that all play the same part are sorted, so that renumbering them does not make another case.
    pub fn of(row: &'a Measurement, name: impl FnMut(&'a String) -> D) -> Self {
        let mut devices: Vec<D> = row.devices.iter().map(name).collect();
        let last = devices.len().saturating_sub(1);
        let is_host = |at: usize| row.devices.get(at).is_some_and(|id| id == HOST);
        let equals = match (row.test, row.settings.pattern) {
            (Test::Collective(_) | Test::Rooted(_), _) => 0..devices.len(),
            _ if devices.len() == 2 && row.settings.summed == Some(true) && row.settings.both_ways == Some(true) => {
                0..2
            }
            (_, Some(Pattern::AllToAll)) if row.settings.summed == Some(true) => 0..devices.len(),
            _ if devices.len() <= 2 => 0..0,
            (_, pattern) if pattern == Some(Pattern::OneToAll) || is_host(0) => 1..devices.len(),
            (_, pattern) if pattern == Some(Pattern::AllToOne) || is_host(last) => 0..last,
            _ => 0..devices.len(),
        };
        devices[equals].sort();
        Self { test: row.test, devices, route: row.route, size_bytes: row.size_bytes, settings: &row.settings }
    }
}

/// One row for each case, in order of first appearance.
pub fn merged(rows: &[Measurement]) -> Vec<Cow<'_, Measurement>> {
    let mut places = HashMap::with_capacity(rows.len());
    let mut cases: Vec<Vec<&Measurement>> = Vec::new();
    for row in rows {
        let place = *places.entry(Case::of(row, |id| id)).or_insert(cases.len());
        cases.resize_with(cases.len().max(place + 1), Vec::new);
        cases[place].push(row);
    }
    cases.iter().map(|repeats| merge(repeats)).collect()
}

/// One failure among the repeats is the case's result.
fn merge<'a>(repeats: &[&'a Measurement]) -> Cow<'a, Measurement> {
    let mut measured: Vec<_> = repeats.iter().copied().filter(|row| row.status == Status::Ok).collect();
    match (repeats.iter().find(|row| row.status.is_failure()), &measured[..]) {
        (Some(row), _) | (None, [row]) => return Cow::Borrowed(row),
        (None, []) => return Cow::Borrowed(repeats[0]),
        _ => {}
    }
    if let Some(row) = merge_histograms(&measured) {
        return Cow::Owned(row);
    }
    // Percentiles cannot be combined, so without the samples the middle repeat stands for all.
    let figure = |row: &Measurement| Metric::for_test(row.test).and_then(|metric| metric.of(row)).unwrap_or(0.0);
    measured.sort_by(|one, other| figure(one).total_cmp(&figure(other)));
    Cow::Borrowed(measured[measured.len() / 2])
}

fn merge_histograms(rows: &[&Measurement]) -> Option<Measurement> {
    let mut all = Samples::default();
    for row in rows {
        all.merge(&Samples::decode(row.histogram.as_ref()?).ok()?);
    }
    let first = rows[0];
    let own = rows[0].time_ns?;
    let time = all.timing(own.batch.unwrap_or(1));
    // Each rate is some quantity over the median, whatever the row counts.
    let scale = own.p50? / time.p50.filter(|&ns| ns > 0.0)?;
    Some(Measurement {
        verified: rows.iter().all(|row| row.verified),
        time_ns: Some(time),
        histogram: Some(all.encode()),
        gb_per_s: first.gb_per_s.map(|rate| rate * scale),
        bus_gb_per_s: first.bus_gb_per_s.map(|rate| rate * scale),
        signals_per_s: first.signals_per_s.map(|rate| rate * scale),
        ..first.clone()
    })
}

/// Why a figure differs from run to run on a healthy machine, by more than any tolerance would allow.
pub fn unsteadiness(row: &Measurement) -> Option<&'static str> {
    let is_contended = row.settings.pattern.is_some_and(Pattern::is_contended);
    if row.involves_a_core() {
        Some("a CPU core's figure depends on where the system runs it, and is not judged")
    } else if is_contended && row.settings.summed != Some(true) {
        Some("concurrent transfers share unevenly; one share is not judged")
    } else {
        None
    }
}
