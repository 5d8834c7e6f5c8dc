//! Summing up a long run in memory that does not grow: passes into an interval, and intervals into the whole.

use super::case_totals::CaseTotals;
use super::timeline::Recorder;
use super::verdict::conclude;
use super::{health, noise};
use crate::model::{
    Document, Endurance, Finding, FindingKind, Interval, LatestInterval, Period, Row, WorstBecause, WorstInterval,
};
use std::collections::HashMap;

/// Past this many findings, only one of a new kind or severity is kept.
const MOST_FINDINGS: usize = 100;

/// Documents of the same cases, merged.
#[derive(Default)]
pub struct PassTotals {
    /// The first document, with the findings and counters of all and without results.
    document: Option<Document>,
    cases: CaseTotals,
    period: Period,
}

impl PassTotals {
    /// `started` and `ended` are in RFC 3339.
    pub fn add_pass(&mut self, pass: Document, started: String, ended: String) {
        let period = Period {
            started,
            ended,
            passes: pass.complete.into(),
            bytes_verified: pass.results.iter().filter_map(|row| row.details.bytes_verified).sum(),
            errors: pass.results.iter().filter(|row| row.is_failure()).count() as u64,
            limits_missed: pass.findings.iter().filter(|finding| finding.kind() == FindingKind::LimitMissed).count()
                as u64,
        };
        self.add(&pass, &period, None);
    }

    /// Adds a pass or an interval. A recurring finding is kept once, with the `interval` in which it first appeared.
    fn add(&mut self, part: &Document, period: &Period, interval: Option<u64>) {
        let blank = || Document { results: Vec::new(), findings: Vec::new(), health: Vec::new(), ..part.clone() };
        let whole = self.document.get_or_insert_with(blank);
        for later in part.health.iter().cloned() {
            match whole.health.iter_mut().find(|own| own.device == later.device) {
                Some(own) => own.extend(later),
                None => whole.health.push(later),
            }
        }
        let skipped = self.cases.add(&part.results);
        let is_full = whole.findings.len() >= MOST_FINDINGS;
        let is_known = |new: &Finding| {
            let is_same = |old: &Finding| {
                (old.kind_name(), old.severity) == (new.kind_name(), new.severity)
                    && (is_full || old.devices == new.devices)
            };
            whole.findings.iter().any(is_same)
        };
        let findings = part.findings.iter().cloned().chain(skipped);
        let fresh: Vec<_> = findings.filter(|new| new.kind() != FindingKind::LimitMet && !is_known(new)).collect();
        whole.findings.extend(fresh.into_iter().map(|new| new.first_seen_in(interval)));

        let own = &mut self.period;
        if own.started.is_empty() {
            own.started.clone_from(&period.started);
        }
        own.ended.clone_from(&period.ended);
        for (total, more) in [
            (&mut own.passes, period.passes),
            (&mut own.bytes_verified, period.bytes_verified),
            (&mut own.errors, period.errors),
            (&mut own.limits_missed, period.limits_missed),
        ] {
            *total = total.saturating_add(more);
        }
    }

    /// The record of an interval. `complete` is false if its last pass was cut short.
    pub fn into_interval(self, number: u64, last: bool, complete: bool) -> Document {
        let interval = Some(Interval { number, last, period: self.period });
        let mut document = Document {
            complete,
            interval,
            results: self.cases.rows(),
            ..self.document.expect("an interval has a pass")
        };
        // A rate of errors may be too high only over the whole interval.
        document.findings.retain(|finding| finding.kind() != FindingKind::ErrorCounter);
        document.findings.extend(health::counter_findings(&document));
        conclude(&mut document);
        document
    }
}

/// The intervals of one run, as they are measured or read back.
#[derive(Default)]
pub struct RunTotals {
    sum: PassTotals,
    intervals: u64,
    latest: Option<Interval>,
    latest_results: Vec<Row>,
    recorder: Recorder,
    has_gap: bool,
    /// The interval with the most errors and missed limits, and their counts.
    most_faulty: Option<((u64, u64), WorstInterval)>,
    /// By a case's index in the sum: its longest median, and in which interval.
    slowest: HashMap<usize, (f64, u64, String)>,
}

impl RunTotals {
    pub fn add(&mut self, mut record: Document) -> Result<(), String> {
        let interval = record.interval.take().ok_or("it is not the record of an interval")?;
        let number = interval.number;
        let period = &interval.period;
        if let Some(before) = self.latest.as_ref().filter(|before| before.last || before.number >= number) {
            return Err(format!(
                "interval {number} cannot follow interval {}; give each run its own file",
                before.number
            ));
        }
        self.intervals += 1;
        self.has_gap |= !record.complete || number != self.intervals;
        let faults = (period.errors, period.limits_missed);
        if faults > self.most_faulty.as_ref().map_or((0, 0), |worst| worst.0) {
            self.most_faulty = Some((
                faults,
                WorstInterval {
                    number,
                    started: period.started.clone(),
                    why: WorstBecause::Faults { errors: period.errors, limits_missed: period.limits_missed },
                },
            ));
        }
        self.sum.add(&record, period, (number > 1).then_some(number));
        let whole = self.sum.document.as_ref().expect("one was just added");
        self.recorder.add(&record, whole, &self.sum.period);
        for (row, ns) in record.results.iter().filter_map(|row| Some((row, row.median_ns()?))) {
            let index = self.sum.cases.index_of(row);
            if self.slowest.get(&index).is_none_or(|known| ns > known.0) {
                self.slowest.insert(index, (ns, number, period.started.clone()));
            }
        }
        self.latest_results = record.results;
        self.latest = Some(interval);
        Ok(())
    }

    /// The interval in which some case was slowest against its median over the whole run. Noisy cases count only if
    /// there are no others.
    fn slowest_interval(&self, rows: &[Row]) -> Option<WorstInterval> {
        if let Some(only) = self.latest.as_ref().filter(|_| self.intervals == 1) {
            let started = only.period.started.clone();
            let why = WorstBecause::OnlyOne;
            return Some(WorstInterval { number: only.number, started, why });
        }
        let slowdown = |(index, row): (usize, &Row)| {
            let (ns, number, started) = self.slowest.get(&index)?.clone();
            let slowdown = ns / row.median_ns()?;
            let why = WorstBecause::Slowest { case: row.key.clone(), slowdown };
            Some((noise::unsteady(&row.key).is_none(), slowdown, WorstInterval { number, started, why }))
        };
        let all = rows.iter().enumerate().filter_map(slowdown);
        all.max_by(|one, other| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1))).map(|(.., worst)| worst)
    }

    /// The run so far. It is complete only with every interval, from the first to the last.
    pub fn document(&self) -> Option<Document> {
        let mut document = Document { results: self.sum.cases.rows(), ..self.sum.document.clone()? };
        document.complete = !self.has_gap && self.latest.as_ref()?.last;
        let worst_interval = self.most_faulty.clone().map(|worst| worst.1).or(self.slowest_interval(&document.results));
        let latest =
            LatestInterval { errors: self.latest.as_ref()?.period.errors, results: self.latest_results.clone() };
        document.endurance = Some(Endurance {
            intervals: self.intervals,
            period: self.sum.period.clone(),
            worst_interval,
            timeline: Some(self.recorder.timeline().clone()),
            latest: Some(latest),
        });
        conclude(&mut document);
        Some(document)
    }
}
