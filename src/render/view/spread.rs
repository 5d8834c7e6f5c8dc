//! The times of one row, or of several merged, as the columns of a table.

use super::RowSet;
use super::failures::figure_or_status;
use crate::model::{MergedSamples, Row, Timing};
use crate::render::bins::sparkline;
use crate::render::page::{Distribution, SeriesColor, TableBuilder};
use crate::render::text::or_blank;
use crate::units::three_digits;

#[derive(Clone, Copy)]
pub struct TimeUnit {
    pub name: &'static str,
    pub ns: f64,
}

impl TimeUnit {
    pub const MICROSECONDS: Self = Self { name: "µs", ns: 1e3 };

    /// One unit for a whole table, so that its digits line up.
    pub fn fitting(rows: &RowSet) -> Self {
        Self::for_times(rows.iter().filter_map(|row| typical_ns(row)))
    }

    pub fn for_times(mut times_ns: impl Iterator<Item = f64>) -> Self {
        if times_ns.any(|ns| ns >= 1e4) { Self::MICROSECONDS } else { Self { name: "ns", ns: 1.0 } }
    }

    pub fn show(self, ns: Option<f64>) -> String {
        or_blank(ns.map(|ns| three_digits(ns / self.ns)))
    }
}

fn timing(row: &Row) -> Timing {
    row.time_ns().unwrap_or_default()
}

pub fn typical_ns(row: &Row) -> Option<f64> {
    timing(row).typical()
}

/// What `typical_ns` is for these rows: an imported result may have only a mean.
pub fn typical_name(rows: &RowSet) -> &'static str {
    let timed = || rows.iter().map(|row| timing(row)).filter(|timing| timing.typical().is_some());
    match (timed().any(|timing| timing.p50.is_some()), timed().any(|timing| timing.p50.is_none())) {
        (true, true) => "p50 or mean",
        (false, true) => "mean",
        _ => "p50",
    }
}

pub fn distribution(rows: &RowSet, label: String) -> Option<Distribution> {
    Some(Distribution { label, series_color: SeriesColor::Auto, merged: MergedSamples::of(rows)? })
}

pub struct TimingLine<'a> {
    /// The first row, which stands for the others in all but devices and figures.
    pub row: &'a Row,
    pub who: String,
    pub timing: Timing,
    pub distribution: Option<Distribution>,
}

impl<'a> TimingLine<'a> {
    pub fn of(row: &'a Row, who: String, label: String) -> Self {
        Self { row, who, timing: timing(row), distribution: distribution(&[row], label) }
    }

    /// Percentiles of the merged histograms; percentiles themselves cannot be merged.
    pub fn merged(rows: &RowSet<'a>, who: String, label: String) -> Option<Self> {
        let distribution = distribution(rows, label)?;
        Some(Self {
            row: rows[0],
            who,
            timing: distribution.merged.samples.timing(1),
            distribution: Some(distribution),
        })
    }

    pub fn sparkline(&self) -> String {
        or_blank(self.distribution.as_ref().map(sparkline))
    }
}

pub const SPARKLINE_TITLE: &str = "min to p99";

pub fn add_percentiles(table: &mut TableBuilder<TimingLine>, rows: &RowSet, unit: TimeUnit) {
    table.figure(3, "min", |line| unit.show(line.timing.min));
    let typical = format!("{} {}", typical_name(rows), unit.name);
    table.figure(0, &typical, |line| figure_or_status(line.row, unit.show(line.timing.typical())));
    table.figure(4, "p90", |line| unit.show(line.timing.p90));
    table.figure(0, "p99", |line| unit.show(line.timing.p99));
    table.figure(1, "p99.9", |line| unit.show(line.timing.p999));
    table.figure(2, "max", |line| unit.show(line.timing.max));
}
