//! The samples of several results together. Percentiles cannot be merged, but histograms can.

use super::{Row, Samples};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MergedSamples {
    pub samples: Samples,
    /// The step between the times that the coarsest clock can report.
    pub resolution_ns: f64,
}

impl MergedSamples {
    /// Every sample of the rows, unless one of them that has figures has no histogram.
    pub fn of(rows: &[&Row]) -> Option<Self> {
        let mut all = Self::default();
        for row in rows.iter().filter(|row| row.result.is_ok()) {
            all.samples.merge(&row.samples()?);
            let batch = row.time_ns().and_then(|time| time.batch).unwrap_or(1).max(1) as f64;
            all.resolution_ns = all.resolution_ns.max(row.details.clock_resolution_ns.unwrap_or(0.0) / batch);
        }
        (all.samples.count() > 0).then_some(all)
    }
}
