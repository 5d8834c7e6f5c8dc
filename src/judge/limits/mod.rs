//! A profile's limits, held against its results. Whatever a limit could not be held against is never a pass.

mod bound;
mod gpus;
mod outcome;
mod scope;

pub use gpus::Census;

use super::lagging;
use super::routes::Twins;
use crate::model::{Document, Finding, Status};
use bound::{Bound, Bounds, Figure};
use clap::Args;
use itertools::Itertools;
use outcome::{Outcome, Tried};
use scope::{Between, Fit, Scope};
use std::collections::{BTreeSet, HashMap};
use std::fmt;

pub const MET: &str = "limit-met";
pub const MISSED: &str = "limit-missed";
const UNMEASURED: &str = "limit-unmeasured";

#[derive(Args, Clone, Debug)]
pub struct Limit {
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    bounds: Bounds,
}

impl Limit {
    /// Refuses one that no result could ever be held against.
    pub fn checked(self) -> Result<Self, String> {
        let scope = &self.scope;
        let test = self.scope.test;
        let needs_links = scope.names_a_link() || self.bounds.each().any(|bound| bound.figure == Figure::Lag);
        if self.bounds.each().next().is_none() {
            return Err("the limit sets no bound, such as min-bandwidth, min-busbw or max-p99".into());
        }
        if let Some(bound) = self.bounds.each().find(|bound| !bound.figure.exists_in(test)) {
            return Err(format!("{} does not apply to {test}", bound.figure));
        }
        if needs_links && scope.between() != Between::Gpus {
            return Err("class, lanes and max-lag are for links between GPUs".into());
        }
        Ok(self)
    }

    /// How many of a document's rows it is about, measured or not.
    pub fn reach(&self, document: &Document) -> usize {
        let twins = Twins::among(&document.results);
        document.results.iter().filter(|row| !matches!(self.scope.fit(row, document, &twins), Fit::Outside)).count()
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} for {}", self.bounds.each().join(" and "), self.scope)
    }
}

/// A document, with what every limit needs to know about it.
struct Evidence<'a> {
    document: &'a Document,
    twins: Twins<'a>,
    lags: HashMap<usize, f64>,
    /// From a row's index to that of its second try.
    second_tries: HashMap<usize, usize>,
}

impl<'a> Evidence<'a> {
    fn of(document: &'a Document) -> Self {
        let rows = document.results.iter().enumerate();
        let second_tries = rows.filter_map(|(index, row)| Some((row.details.second_try_of?, index))).collect();
        Self { document, twins: Twins::among(&document.results), lags: lagging::shortfalls(document), second_tries }
    }

    fn figure(&self, index: usize, figure: Figure) -> Option<f64> {
        let row = &self.document.results[index];
        figure.of(row, self.lags.get(&index).copied()).filter(|_| row.status == Status::Ok && row.verified)
    }

    fn hold(&self, scope: &'a Scope, bound: Bound) -> Outcome<'a> {
        let mut outcome = Outcome { scope, bound, document: self.document, tried: Vec::new(), unmeasured: Vec::new() };
        for (index, row) in
            self.document.results.iter().enumerate().filter(|(_, row)| row.details.second_try_of.is_none())
        {
            let figure = |index| Some((index, self.figure(index, bound.figure)?));
            match (scope.fit(row, self.document, &self.twins), figure(index)) {
                (Fit::Outside, _) => {}
                (Fit::Doubtful(why), _) => outcome.unmeasured.push((row, why)),
                (Fit::Inside, None) => {
                    let no_equal = "no other link is known to be of its class and width";
                    outcome.unmeasured.push((row, row.reason.as_deref().unwrap_or(no_equal)));
                }
                (Fit::Inside, Some(first)) => {
                    let second = self.second_tries.get(&index).and_then(|&second| figure(second));
                    outcome.tried.push(Tried { row, first, second });
                }
            }
        }
        outcome
    }

    fn outcomes(&self, limits: &'a [Limit]) -> impl Iterator<Item = Outcome<'a>> {
        limits.iter().flat_map(move |limit| limit.bounds.each().map(move |bound| self.hold(&limit.scope, bound)))
    }
}

/// The rows that deserve a second try.
pub fn missed(limits: &[Limit], document: &Document) -> BTreeSet<usize> {
    if limits.is_empty() {
        return BTreeSet::new();
    }
    Evidence::of(document).outcomes(limits).flat_map(|outcome| outcome.rows_past_bound()).collect()
}

/// Marks each row that is past a bound, and adds a finding on each bound. A second try stands in place of the first.
pub fn judge(limits: &[Limit], document: &mut Document) {
    if limits.is_empty() {
        return;
    }
    let mut findings = Vec::<Finding>::new();
    let mut marks = Vec::new();
    for outcome in Evidence::of(document).outcomes(limits) {
        marks.extend(outcome.rows_past_bound().into_iter().map(|index| (index, outcome.bound)));
        findings.extend(outcome.findings());
    }
    for (index, bound) in marks {
        document.results[index].details.missed_limit.get_or_insert(bound.to_string());
    }
    document.findings.extend(findings);
}
