//! Merging the rows that measure the same case, as a long run or a second try leaves them.

use crate::model::{Figures, Row, Samples};
use std::borrow::Cow;
use std::collections::HashMap;

/// One row for each case, in order of first appearance.
pub fn merged(rows: &[Row]) -> Vec<Cow<'_, Row>> {
    let mut indices = HashMap::with_capacity(rows.len());
    let mut cases: Vec<Vec<&Row>> = Vec::new();
    for row in rows {
        let index = *indices.entry(row.key.canonical()).or_insert(cases.len());
        cases.resize_with(cases.len().max(index + 1), Vec::new);
        cases[index].push(row);
    }
    cases.iter().map(|repeats| merge(repeats)).collect()
}

/// One failure among the repeats is the case's result.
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
    let mut all = Samples::default();
    for row in rows {
        all.merge(&row.samples()?);
    }
    let first = rows[0].figures()?;
    let time = all.timing(first.time_ns?.batch.unwrap_or(1));
    // Each rate is some quantity over the median, whatever the row counts.
    let scale = first.time_ns?.p50? / time.p50.filter(|&ns| ns > 0.0)?;
    let mut singles = Samples::default();
    rows.iter().filter_map(|row| row.single_samples()).for_each(|samples| singles.merge(&samples));
    let figures = Figures {
        verified: rows.iter().all(|row| row.is_verified()),
        time_ns: Some(time),
        histogram: Some(all.encode()),
        gb_per_s: first.gb_per_s.map(|rate| rate * scale),
        bus_gb_per_s: first.bus_gb_per_s.map(|rate| rate * scale),
        signals_per_s: first.signals_per_s.map(|rate| rate * scale),
        ..Figures::default()
    };
    Some(figures.with_singles(&singles))
}
