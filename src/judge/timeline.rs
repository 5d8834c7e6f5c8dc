//! A long run's figures and counters over time, in a bounded number of points.

use crate::model::{Document, Period, Timeline, Trace, Traced};
use std::collections::HashMap;

/// When a run needs more points, every two become one. It must be even.
const MOST_POINTS: usize = 120;

#[derive(Default)]
pub struct Recorder {
    timeline: Timeline,
    places: HashMap<Traced, usize>,
    intervals: u64,
}

/// Points are merged by their worst value, so that a dip stays visible.
fn worst(of: &Traced, values: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    let is_rate = matches!(of, Traced::Case { case } if case.test().metric().is_some_and(|it| it.more_is_better()));
    values.into_iter().flatten().reduce(if is_rate { f64::min } else { f64::max })
}

fn four_digits(figure: f64) -> f64 {
    format!("{figure:.3e}").parse().expect("it was just printed")
}

/// The figures and temperatures of the interval, and the counts since the run began.
fn readings(interval: &Document, whole: &Document, so_far: &Period) -> Vec<(Traced, f64)> {
    let mut readings = vec![(Traced::FailedResults, so_far.errors as f64)];
    for row in &interval.results {
        readings.extend(row.figure().map(|figure| (Traced::Case { case: row.key.clone() }, four_digits(figure))));
    }
    for gpu in &interval.health {
        readings
            .extend(gpu.temperature_c.map(|heat| (Traced::Temperature { device: gpu.device.clone() }, heat.into())));
    }
    for gpu in &whole.health {
        let of = |counter| Traced::Counter { device: gpu.device.clone(), counter };
        readings.extend(gpu.counts().map(|(counter, count)| (of(counter), count.rise as f64)));
    }
    readings
}

impl Recorder {
    /// `whole` and `so_far` are the run up to the end of `interval`.
    pub fn add(&mut self, interval: &Document, whole: &Document, so_far: &Period) {
        if self.intervals / self.timeline.intervals_per_point == MOST_POINTS as u64 {
            self.halve();
        }
        let point = (self.intervals / self.timeline.intervals_per_point) as usize;
        self.intervals += 1;
        let Timeline { seconds, traces, .. } = &mut self.timeline;
        seconds.truncate(point);
        seconds.push(so_far.seconds().unwrap_or(0.0));
        traces.iter_mut().for_each(|trace| trace.values.resize(point + 1, None));
        for (of, value) in readings(interval, whole, so_far) {
            let place = *self.places.entry(of).or_insert_with_key(|of| {
                traces.push(Trace { of: of.clone(), values: vec![None; point + 1] });
                traces.len() - 1
            });
            let Trace { of, values } = &mut traces[place];
            values[point] = worst(of, [values[point], Some(value)]);
        }
    }

    fn halve(&mut self) {
        let Timeline { intervals_per_point, seconds, traces } = &mut self.timeline;
        *intervals_per_point *= 2;
        *seconds = seconds.iter().copied().skip(1).step_by(2).collect();
        for Trace { of, values } in traces {
            *values = values.chunks(2).map(|two| worst(of, two.iter().copied())).collect();
        }
    }

    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }
}
