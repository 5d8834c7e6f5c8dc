//! Rows that measure the same case. Those of a long run or a second try are merged; another tool's runs stay apart.

use crate::alike::grouped;
use crate::model::{CaseKey, Endpoint, Figures, Row, Samples};
use itertools::Itertools;
use std::borrow::Cow;

/// One row for each case, in order of first appearance.
pub fn merged(rows: &[Row]) -> Vec<Cow<'_, Row>> {
    grouped(rows, |row| row.key.canonical()).iter().map(|repeats| merge(repeats)).collect()
}

/// Gives every run of a case a partner on the other side: the run of the same number, or else that side's last.
/// `name` gives a device of side 0 or 1 the name that it has on both.
pub fn match_runs<E: Ord + std::hash::Hash>(sides: [&mut Vec<Cow<Row>>; 2], name: impl Fn(usize, &Endpoint) -> E) {
    if sides.iter().all(|rows| rows.iter().all(|row| row.key.run.is_none())) {
        return;
    }
    let case = |side: usize, row: &Row| CaseKey { run: None, ..row.key.renamed(|id| name(side, id)) };
    let runs = [0, 1].map(|side| sides[side].iter().map(|row| (case(side, row), row.key.run)).into_group_map());
    for (side, rows) in sides.into_iter().enumerate() {
        for row in std::mem::take(rows) {
            let case = case(side, &row);
            let own = &runs[side][&case];
            let theirs = runs[1 - side].get(&case).into_iter().flatten().filter(|_| own.last() == Some(&row.key.run));
            let unmatched = theirs.filter(|run| run.is_some() && !own.contains(run));
            let copies: Vec<_> = unmatched.map(|&run| as_run(&row, run)).collect();
            if copies.is_empty() || row.key.run.is_some() {
                rows.push(row);
            }
            rows.extend(copies);
        }
    }
}

/// As [`merged`], plus a copy of each case's slowest run without its number. That copy is comparable with files that
/// hold a single run.
pub fn with_slowest_runs(rows: &[Row]) -> Vec<Cow<'_, Row>> {
    let mut rows = merged(rows);
    let runs = rows.iter().filter(|row| row.key.run.is_some() && row.result.is_ok());
    let slowest_first =
        runs.sorted_by(|one, other| one.speed().unwrap_or(0.0).total_cmp(&other.speed().unwrap_or(0.0)));
    let slowest = slowest_first.unique_by(|&row| CaseKey { run: None, ..row.key.canonical() });
    let slowest: Vec<_> = slowest.map(|row| as_run(row, None)).collect();
    rows.extend(slowest);
    rows
}

fn as_run(row: &Row, run: Option<u32>) -> Cow<'static, Row> {
    let mut row = row.clone();
    row.key.run = run;
    Cow::Owned(row)
}

/// Merges the repeats of one case. If any failed, the first failure is the result.
fn merge<'a>(repeats: &[&'a Row]) -> Cow<'a, Row> {
    let mut measured: Vec<_> = repeats.iter().copied().filter(|row| row.result.is_ok()).collect();
    match (repeats.iter().find(|row| row.is_failure()), &measured[..]) {
        (Some(row), _) | (None, [row]) => return Cow::Borrowed(row),
        (None, []) => return Cow::Borrowed(repeats[0]),
        _ => {}
    }
    if let Some(figures) = merge_histograms(&measured) {
        return Cow::Owned(Row { result: Ok(figures), ..measured[0].clone() });
    }
    // Percentiles cannot be combined, so without the samples the middle repeat stands for all.
    measured.sort_by(|one, other| one.figure().unwrap_or(0.0).total_cmp(&other.figure().unwrap_or(0.0)));
    Cow::Borrowed(measured[measured.len() / 2])
}

fn merge_histograms(rows: &[&Row]) -> Option<Figures> {
    let mut total = SampleTotal::of(rows[0])?;
    for row in &rows[1..] {
        total.add(SampleTotal::of(row)?);
    }
    total.figures(rows[0].figures()?)
}

/// The decoded samples of some repeats of one case.
pub struct SampleTotal {
    samples: Samples,
    singles: Samples,
    verified: bool,
}

impl SampleTotal {
    /// `None` if the row has no histogram, as for a check or another tool's result.
    pub fn of(row: &Row) -> Option<Self> {
        Some(Self {
            samples: row.samples()?,
            singles: row.single_samples().unwrap_or_default(),
            verified: row.is_verified(),
        })
    }

    pub fn add(&mut self, other: Self) {
        self.samples.merge(&other.samples);
        self.singles.merge(&other.singles);
        self.verified &= other.verified;
    }

    /// The figures of all the samples. `first` are those of the first repeat.
    pub fn figures(&self, first: &Figures) -> Option<Figures> {
        let time = self.samples.timing(first.time_ns?.batch.unwrap_or(1));
        // Every rate is some quantity divided by the median time, so it scales with that.
        let scale = first.time_ns?.p50? / time.p50.filter(|&ns| ns > 0.0)?;
        let figures = Figures {
            verified: self.verified,
            time_ns: Some(time),
            histogram: Some(self.samples.encode()),
            gb_per_s: first.gb_per_s.map(|rate| rate * scale),
            bus_gb_per_s: first.bus_gb_per_s.map(|rate| rate * scale),
            signals_per_s: first.signals_per_s.map(|rate| rate * scale),
            ..Figures::default()
        };
        Some(figures.with_singles(&self.singles))
    }
}
