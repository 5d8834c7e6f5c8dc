//! A chart's axis, linear or logarithmic, with its ticks and labels.

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};
use std::ops::Range;

/// One type for every kind of axis, so that one function draws all the charts.
pub struct Axis {
    pub range: Range<f64>,
    pub ticks: Vec<f64>,
    pub logarithmic: bool,
    pub label: fn(f64) -> String,
}

impl Axis {
    pub fn linear(range: Range<f64>, label: fn(f64) -> String) -> Self {
        let range = range.start..range.end.max(range.start * 1.001 + 1e-3);
        let ticks = plotters::coord::types::RangedCoordf64::from(range.clone()).key_points(7usize);
        Self { range, ticks, logarithmic: false, label }
    }

    /// Between round values, with ticks at 1, 2 and 5 where there is room.
    pub fn logarithmic(range: Range<f64>, label: fn(f64) -> String) -> Self {
        let first = range.start.log10().floor() as i32;
        let last = range.end.log10().floor() as i32 + 1;
        let steps: &[f64] = if last - first > 3 { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let round = || (first..=last).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
        let low = round().rfind(|&value| value <= range.start).unwrap_or(range.start);
        let high = round().find(|&value| value > range.end).unwrap_or(range.end);
        let ticks = round().filter(|value| (low..=high).contains(value)).collect();
        Self { range: low..high, ticks, logarithmic: true, label }
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let [value, start, end] =
            [*value, self.range.start, self.range.end].map(|at| if self.logarithmic { at.ln() } else { at });
        first + (((value - start) / (end - start)).clamp(0.0, 1.0) * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.clone()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}
