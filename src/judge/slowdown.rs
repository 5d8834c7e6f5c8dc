//! Whether a long run stays as fast as it began.

use super::{noise, speed};
use crate::model::{CaseKey, Document, Endpoint, Explanation, Facts, Finding, Interval, Row, Severity};
use std::collections::HashMap;

/// A case has slowed down if it is this many times slower than at the start, for this many intervals in a row.
const SLOWDOWN: f64 = 1.25;
const INTERVALS: u32 = 3;

struct History {
    first_speed: f64,
    /// The interval in which it became slow, and for how many it has been.
    slow_since: Option<(Interval, u32)>,
}

#[derive(Default)]
pub struct SlowdownDetector(HashMap<CaseKey, History>);

impl SlowdownDetector {
    /// Takes the next interval's record, and gives a finding on the case that has slowed most, if any has.
    pub fn judge(&mut self, record: &Document) -> Option<Finding> {
        let interval = record.interval.as_ref()?;
        let mut worst: Option<(f64, &Row, f64, Interval)> = None;
        // Between cores, a time depends on where the system runs them from one moment to the next.
        let of_gpus = record.results.iter().filter(|row| row.key.parties.iter().any(Endpoint::is_gpu));
        for (row, speed) in of_gpus.filter_map(|row| Some((row, row.speed()?))) {
            let history = self.0.entry(row.key.clone()).or_insert(History { first_speed: speed, slow_since: None });
            let slowdown = history.first_speed / noise::undisturbed_speed(row, speed);
            let allowed = if noise::unsteady(&row.key).is_some() { noise::MOST } else { SLOWDOWN };
            let (since, intervals) = history.slow_since.take().unwrap_or((interval.clone(), 0));
            if slowdown <= allowed {
                continue;
            }
            if intervals + 1 >= INTERVALS && worst.as_ref().is_none_or(|worst| slowdown > worst.0) {
                worst = Some((slowdown, row, history.first_speed, since.clone()));
            }
            history.slow_since = Some((since, intervals + 1));
        }
        let (_, row, first_speed, since) = worst?;
        let metric = row.test().metric()?;
        let gpus: Vec<_> = row.key.parties.iter().filter(|end| end.is_gpu()).cloned().collect();
        let cause = speed::explain(record, &row.key, &gpus);
        let is_void = cause.as_ref().is_some_and(Explanation::voids_the_figure);
        let facts = Facts::Slowdown {
            case: row.key.clone(),
            metric,
            first: metric.speed(first_speed),
            figure: row.figure()?,
            since_interval: since.number,
            since: since.period.started,
            cause,
        };
        Some(Finding::new(if is_void { Severity::Unmeasured } else { Severity::Fail }, facts).about(gpus))
    }
}
