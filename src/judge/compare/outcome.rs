//! Better, worse, the same or unclear, for one case.

use crate::judge::drift;
use crate::judge::repeats::unsteadiness;
use crate::model::{MatchedCase, Measurement, Metric, Outcome, Samples, Status};
use crate::units;
use std::ops::RangeInclusive;

/// Samples that follow each other are alike, so a run is never counted as more than this many independent ones.
/// Its median is then known to within its quartiles.
const MOST_INDEPENDENT_SAMPLES: u64 = 16;

/// `differences` says how the two were measured differently, if they were.
pub fn judge(before: &Measurement, after: &Measurement, differences: Option<String>, tolerance: f64) -> MatchedCase {
    let metric = Metric::for_test(before.test);
    let [before_figure, after_figure] = [before, after].map(|row| metric.and_then(|metric| metric.of(row)));
    let ratio = before_figure.zip(after_figure).map(|(before, after)| after / before).filter(|ratio| ratio.is_finite());
    let (outcome, note) = match (metric, ratio) {
        _ if differences.is_some() => (Outcome::Unlike, differences),
        _ if before.status != Status::Ok || after.status != Status::Ok => by_status(before, after),
        (None, _) => (Outcome::Same, None),
        (Some(_), None) => (Outcome::Unclear, Some("there is no figure to divide by".into())),
        (Some(metric), Some(ratio)) => by_figures(before, after, metric, ratio, tolerance),
    };
    MatchedCase {
        before: before.clone(),
        after: after.clone(),
        metric,
        before_figure,
        after_figure,
        ratio,
        outcome,
        note,
    }
}

fn by_status(before: &Measurement, after: &Measurement) -> (Outcome, Option<String>) {
    let outcome = match (before.status, after.status) {
        (before, after) if before == after => Outcome::Same,
        (before, after) if after.is_failure() && !before.is_failure() => Outcome::Worse,
        (Status::Ok, Status::Unsupported) => Outcome::Worse,
        (before, Status::Ok) if before != Status::Skipped => Outcome::Better,
        _ => Outcome::Unclear,
    };
    let reason = after.reason.as_ref().or(before.reason.as_ref()).map(|reason| format!(": {reason}"));
    (outcome, Some(format!("{} before and {} after{}", before.status, after.status, reason.unwrap_or_default())))
}

fn by_figures(
    before: &Measurement,
    after: &Measurement,
    metric: Metric,
    ratio: f64,
    tolerance: f64,
) -> (Outcome, Option<String>) {
    // A change of exactly the tolerance must not hang on the last bit of a division.
    if (ratio - 1.0).abs() <= tolerance + 1e-9 {
        return (Outcome::Same, longer_tail(before, after));
    }
    let slowdown = if metric.more_is_better() { ratio.recip() } else { ratio };
    let doubt = if spread(before).contains(&slowdown) || spread(after).contains(&slowdown.recip()) {
        Some("within the spread of the samples")
    } else {
        is_within_one_tick(before, after).then_some("within one tick of the clock")
    };
    let change = 1.0 - ratio.min(ratio.recip());
    let drift = [before, after].into_iter().filter_map(drift::of).find(|drift| change <= drift.share);
    match unsteadiness(before).or(doubt).or(drift.map(|drift| drift.cause)) {
        Some(doubt) => (Outcome::Unclear, Some(doubt.into())),
        None if slowdown > 1.0 => (Outcome::Worse, None),
        None => (Outcome::Better, None),
    }
}

/// Where the true median time may lie, in multiples of the measured one.
fn spread(row: &Measurement) -> RangeInclusive<f64> {
    let Some(samples) = row.histogram.as_ref().and_then(|encoded| Samples::decode(encoded).ok()) else {
        return 1.0..=1.0;
    };
    // The 95% interval of a median: two standard errors of its rank.
    let reach = (samples.count().clamp(4, MOST_INDEPENDENT_SAMPLES) as f64).sqrt().recip();
    let [low, median, high] = [0.5 - reach, 0.5, 0.5 + reach].map(|quantile| samples.quantile_ns(quantile));
    low / median..=high / median
}

fn is_within_one_tick(before: &Measurement, after: &Measurement) -> bool {
    let tick = |row: &Measurement| Some(row.details.clock_resolution_ns? / row.time_ns?.batch? as f64);
    let median = |row: &Measurement| row.time_ns?.p50;
    let gap = median(before).zip(median(after)).map(|(before, after)| (after - before).abs());
    gap.zip(tick(before).or(tick(after))).is_some_and(|(gap, tick)| gap > 0.0 && gap <= tick)
}

/// Tails vary too much between runs to fail on, but one that has doubled is worth a look.
fn longer_tail(before: &Measurement, after: &Measurement) -> Option<String> {
    let p99 = |row: &Measurement| row.time_ns.filter(|time| time.samples >= Some(1000))?.p99;
    let (before, after) = p99(before).zip(p99(after)).filter(|(before, after)| *after > 2.0 * before)?;
    Some(format!("p99 rose from {} to {}", units::time(before), units::time(after)))
}

/// `bandwidth of 64 MiB, cuda:0 to cuda:1 went from 370 GB/s to 303 GB/s`.
pub fn describe(case: &MatchedCase) -> String {
    let title = case.after.title();
    match (case.metric, case.before_figure, case.after_figure) {
        (Some(metric), Some(before), Some(after)) => {
            format!("{title} went from {} to {}", metric.text(before), metric.text(after))
        }
        _ => format!("{title} was {}", case.note.as_deref().unwrap_or_default()),
    }
}
