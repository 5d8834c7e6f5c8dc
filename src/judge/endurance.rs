//! Summing up a long run in memory that does not grow: passes into an interval, and intervals into the whole.

use super::limits;
use super::repeats::{self, Case};
use super::verdict::conclude;
use crate::model::{
    Document, Endurance, Finding, Interval, Measurement, Severity, Status, Stretch, Verdict, WorstInterval,
};
use crate::units;
use std::collections::HashMap;

/// Past this many findings, only one of a new kind or severity is kept.
const MOST_FINDINGS: usize = 100;

/// Documents of the same cases, merged.
#[derive(Default)]
pub struct Sum {
    document: Option<Document>,
    stretch: Stretch,
}

fn places(rows: &[Measurement]) -> HashMap<Case<'_, &String>, usize> {
    rows.iter().enumerate().map(|(place, row)| (Case::of(row, |id| id), place)).collect()
}

/// Also gives a finding if a case was left out only at times, which its merged row does not show.
fn merged(rows: &[Measurement]) -> (Vec<Measurement>, Option<Finding>) {
    let mut merged: Vec<_> = repeats::merged(rows).into_iter().map(|row| row.into_owned()).collect();
    let places = places(&merged);
    let mut bytes = vec![None; merged.len()];
    let mut gap = None;
    for row in rows {
        let place = places[&Case::of(row, |id| id)];
        if let Some(more) = row.details.bytes_verified {
            bytes[place] = Some(more.saturating_add(bytes[place].unwrap_or(0)));
        }
        if let Some(reason) = row.reason.as_ref().filter(|_| !row.optional && merged[place].status == Status::Ok) {
            let message = format!("{} was not measured in every pass: {reason}", row.title());
            gap.get_or_insert(Finding::new("pass-unmeasured", Severity::Unmeasured, message));
        }
    }
    for (row, bytes) in merged.iter_mut().zip(bytes) {
        (row.details.bytes_verified, row.details.second_try_of, row.details.missed_limit) = (bytes, None, None);
    }
    (merged, gap)
}

impl Sum {
    /// `started` and `ended` are in RFC 3339.
    pub fn add_pass(&mut self, pass: Document, started: String, ended: String) {
        let stretch = Stretch {
            started,
            ended,
            passes: pass.complete.into(),
            bytes_verified: pass.results.iter().filter_map(|row| row.details.bytes_verified).sum(),
            errors: pass.results.iter().filter(|row| row.status.is_failure()).count() as u64,
            limits_missed: pass.findings.iter().filter(|finding| finding.kind == limits::MISSED).count() as u64,
        };
        self.add(pass, &stretch, "");
    }

    /// Of findings that recur, the first is kept, with `when` before it.
    fn add(&mut self, mut part: Document, stretch: &Stretch, when: &str) {
        let rows = std::mem::take(&mut part.results);
        let findings = std::mem::take(&mut part.findings);
        let whole = self.document.get_or_insert(part);
        let (rows, gap) = merged(&[std::mem::take(&mut whole.results), rows].concat());
        whole.results = rows;
        let is_full = whole.findings.len() >= MOST_FINDINGS;
        let is_known = |new: &Finding| {
            let is_same = |old: &Finding| {
                (&old.kind, old.severity) == (&new.kind, new.severity) && (is_full || old.devices == new.devices)
            };
            whole.findings.iter().any(is_same)
        };
        let news: Vec<_> =
            findings.into_iter().chain(gap).filter(|new| new.kind != limits::MET && !is_known(new)).collect();
        whole.findings.extend(news.into_iter().map(|new| Finding { message: format!("{when}{}", new.message), ..new }));

        let own = &mut self.stretch;
        if own.started.is_empty() {
            own.started.clone_from(&stretch.started);
        }
        own.ended.clone_from(&stretch.ended);
        for (total, more) in [
            (&mut own.passes, stretch.passes),
            (&mut own.bytes_verified, stretch.bytes_verified),
            (&mut own.errors, stretch.errors),
            (&mut own.limits_missed, stretch.limits_missed),
        ] {
            *total = total.saturating_add(more);
        }
    }

    /// The record of an interval. `complete` is false if its last pass was cut short.
    pub fn into_interval(self, number: u64, last: bool, complete: bool) -> Document {
        let interval = Some(Interval { number, last, stretch: self.stretch });
        let mut document = Document { complete, interval, ..self.document.expect("an interval has a pass") };
        conclude(&mut document);
        document
    }
}

/// The intervals of one run, as they are measured or read back.
#[derive(Default)]
pub struct Tally {
    sum: Sum,
    intervals: u64,
    latest: Option<Interval>,
    is_broken: bool,
    /// With its errors and missed limits.
    most_faulty: Option<((u64, u64), WorstInterval)>,
    /// By a case's place in the sum: its longest median, and in which interval.
    slowest: HashMap<usize, (f64, u64, String)>,
}

impl Tally {
    pub fn add(&mut self, mut record: Document) -> Result<(), String> {
        let interval = record.interval.take().ok_or("it is not the record of an interval")?;
        let number = interval.number;
        let stretch = &interval.stretch;
        if let Some(before) = self.latest.as_ref().filter(|before| before.last || before.number >= number) {
            return Err(format!(
                "interval {number} cannot follow interval {}; give each run its own file",
                before.number
            ));
        }
        self.intervals += 1;
        self.is_broken |= !record.complete || number != self.intervals;
        let faults = (stretch.errors, stretch.limits_missed);
        if faults > self.most_faulty.as_ref().map_or((0, 0), |worst| worst.0) {
            self.most_faulty =
                Some((faults, WorstInterval { number, started: stretch.started.clone(), why: faults_in(stretch) }));
        }
        let rows = record.results.clone();
        self.sum.add(record, stretch, &if number > 1 { format!("in interval {number}: ") } else { String::new() });
        let places = places(&self.sum.document.as_ref().expect("one was just added").results);
        for (row, ns) in rows.iter().filter_map(|row| Some((row, row.time_ns?.p50?))) {
            let place = places[&Case::of(row, |id| id)];
            if self.slowest.get(&place).is_none_or(|known| ns > known.0) {
                self.slowest.insert(place, (ns, number, stretch.started.clone()));
            }
        }
        self.latest = Some(interval);
        Ok(())
    }

    /// The one in which a case fell farthest behind its median over the whole run. Steady cases come first.
    fn slowest_interval(&self, rows: &[Measurement]) -> Option<WorstInterval> {
        if let Some(only) = self.latest.as_ref().filter(|_| self.intervals == 1) {
            let started = only.stretch.started.clone();
            let why = "it is the only one".into();
            return Some(WorstInterval { number: only.number, started, why });
        }
        let slowdown = |(place, row): (usize, &Measurement)| {
            let (ns, number, started) = self.slowest.get(&place)?.clone();
            let slowdown = ns / row.time_ns?.p50?;
            let why = format!("{} took {:.0}% longer than its median", row.title(), (slowdown - 1.0).max(0.0) * 100.0);
            Some((repeats::unsteadiness(row).is_none(), slowdown, WorstInterval { number, started, why }))
        };
        let all = rows.iter().enumerate().filter_map(slowdown);
        all.max_by(|one, other| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1))).map(|(.., worst)| worst)
    }

    /// The run so far. It is complete only with every interval, from the first to the last.
    pub fn document(&self) -> Option<Document> {
        let mut document = self.sum.document.clone()?;
        document.complete = !self.is_broken && self.latest.as_ref()?.last;
        let worst_interval = self.most_faulty.clone().map(|worst| worst.1).or(self.slowest_interval(&document.results));
        let intervals = self.intervals;
        let stretch = self.sum.stretch.clone();
        let worst = worst_interval.as_ref().map(|WorstInterval { number, started, why }| {
            format!("; the worst is interval {number}, from {started}: {why}")
        });
        let totals =
            format!("{}, {}{}", units::counted(intervals, "interval"), totals(&stretch), worst.unwrap_or_default());
        conclude(&mut document);
        document.summary =
            if document.verdict == Verdict::Pass { totals } else { format!("{}; {totals}", document.summary) };
        Some(Document { endurance: Some(Endurance { intervals, stretch, worst_interval }), ..document })
    }
}

fn faults_in(stretch: &Stretch) -> String {
    let errors = units::counted(stretch.errors, "error");
    match stretch.limits_missed {
        0 => errors,
        missed => format!("{errors}, {}", units::counted(missed, "missed limit")),
    }
}

/// Such as "1.2 TiB verified, 0 errors".
pub fn totals(stretch: &Stretch) -> String {
    format!("{} verified, {}", units::size(stretch.bytes_verified), faults_in(stretch))
}
