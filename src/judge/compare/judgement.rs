//! Better, worse, the same or unclear, for one case.

use crate::judge::noise;
use crate::model::{CaseNote, Judgement, MatchedCase, Metric, Noise, Row, Status};
use std::ops::RangeInclusive;

/// Consecutive samples are correlated, so a run is never counted as more than this many independent ones.
/// Its median is then known to within its quartiles.
const MOST_INDEPENDENT_SAMPLES: u64 = 16;
/// With fewer, p99 is one of the two slowest samples.
const SAMPLES_FOR_P99: u64 = 200;
/// A p99 this many times as long is a regression.
const FAILING_TAIL: f64 = 10.0;

/// `obstacle` says why the two cannot be compared, if they cannot.
pub fn judge(before: &Row, after: &Row, obstacle: Option<CaseNote>, tolerance: f64) -> MatchedCase {
    let metric = before.test().metric();
    let [before_figure, after_figure] = [before, after].map(Row::figure);
    let ratio = before_figure.zip(after_figure).map(|(before, after)| after / before).filter(|ratio| ratio.is_finite());
    let (judgement, note) = match (metric, ratio) {
        _ if obstacle.is_some() => (Judgement::NotComparable, obstacle),
        _ if before.result.is_err() || after.result.is_err() => by_status(before, after),
        _ if after.key.spec.is_emulated() => (Judgement::NotComparable, Some(CaseNote::Emulated)),
        (None, _) => (Judgement::Same, None),
        (Some(_), None) => (Judgement::Unclear, Some(CaseNote::NoRatio)),
        (Some(metric), Some(ratio)) => by_figures(before, after, metric, ratio, tolerance),
    };
    MatchedCase {
        before: before.clone(),
        after: after.clone(),
        metric,
        before_figure,
        after_figure,
        ratio,
        judgement,
        note,
    }
}

fn by_status(before: &Row, after: &Row) -> (Judgement, Option<CaseNote>) {
    let judgement = match (before.status(), after.status()) {
        (before, after) if before == after => Judgement::Same,
        (before, after) if after.is_failure() && !before.is_failure() => Judgement::Worse,
        (Status::Ok, Status::Unsupported) => Judgement::Worse,
        (before, Status::Ok) if before != Status::Skipped => Judgement::Better,
        _ => Judgement::Unclear,
    };
    let reason = after.fault().or(before.fault()).map(|fault| fault.reason.clone());
    (judgement, Some(CaseNote::Statuses { before: before.status(), after: after.status(), reason }))
}

fn by_figures(before: &Row, after: &Row, metric: Metric, ratio: f64, tolerance: f64) -> (Judgement, Option<CaseNote>) {
    let slowdown = if metric.more_is_better() { ratio.recip() } else { ratio };
    let tail = longer_tail(before, after);
    if let Some(CaseNote::LongerTail { before_p99_ns, after_p99_ns }) = tail
        && after_p99_ns >= FAILING_TAIL * before_p99_ns
        && slowdown < noise::MOST
    {
        return (Judgement::Worse, tail);
    }
    // The margin keeps a change of exactly the tolerance from depending on rounding.
    if (ratio - 1.0).abs() <= tolerance + 1e-9 {
        return (Judgement::Same, tail);
    }
    let doubt = if spread(before).contains(&slowdown) || spread(after).contains(&slowdown.recip()) {
        Some(Noise::SampleSpread)
    } else {
        is_within_one_tick(before, after).then_some(Noise::ClockTick)
    };
    let change = 1.0 - ratio.min(ratio.recip());
    let drift = [before, after].into_iter().filter_map(noise::drift).find(|drift| change <= drift.share);
    let excuse = noise::unsteady(&before.key).or(doubt).or(drift.map(|drift| drift.cause));
    match excuse.filter(|_| ratio.max(ratio.recip()) < noise::MOST) {
        Some(doubt) => (Judgement::Unclear, Some(CaseNote::Noise(doubt))),
        None if slowdown > 1.0 => (Judgement::Worse, None),
        None => (Judgement::Better, None),
    }
}

/// Where the true median time may lie, in multiples of the measured one.
fn spread(row: &Row) -> RangeInclusive<f64> {
    let Some(samples) = row.samples() else {
        return 1.0..=1.0;
    };
    // The 95% interval of a median: two standard errors of its rank.
    let reach = (samples.count().clamp(4, MOST_INDEPENDENT_SAMPLES) as f64).sqrt().recip();
    let [low, median, high] = [0.5 - reach, 0.5, noise::second_slowest(&samples).min(0.5 + reach)]
        .map(|quantile| samples.quantile_ns(quantile));
    low / median..=high / median
}

fn is_within_one_tick(before: &Row, after: &Row) -> bool {
    let tick = |row: &Row| Some(row.details.clock_resolution_ns? / row.time_ns()?.batch? as f64);

    let gap = before.median_ns().zip(after.median_ns()).map(|(before, after)| (after - before).abs());
    gap.zip(tick(before).or(tick(after))).is_some_and(|(gap, tick)| gap > 0.0 && gap <= tick)
}

/// Tails vary much between runs, but one that has doubled is worth a look.
fn longer_tail(before: &Row, after: &Row) -> Option<CaseNote> {
    let p99 = |row: &Row| row.time_ns().filter(|time| time.samples >= Some(SAMPLES_FOR_P99))?.p99;
    let (before, after) = p99(before).zip(p99(after)).filter(|(before, after)| *after > 2.0 * before)?;
    Some(CaseNote::LongerTail { before_p99_ns: before, after_p99_ns: after })
}
