//! Checks results against a profile's limits. A result that a limit covers but cannot judge is never a pass.

mod bound;
mod evaluation;
mod gpus;
mod scope;

pub use gpus::judge_gpu_count;

use super::routes::PeerRouteRows;
use super::speed;
use crate::model::{Between, Bound, BoundKind, Document, Endpoint, Finding, Severity, Untested};
use bound::Bounds;
use clap::Args;
use evaluation::{Evaluation, Tries};
use itertools::Itertools;
use scope::{Fit, Scope};
use std::collections::{BTreeSet, HashMap};
use std::fmt;

#[derive(Args, Clone, Debug)]
pub struct Limit {
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    bounds: Bounds,
}

impl Limit {
    /// Refuses a limit that could never apply to any result.
    pub fn checked(self) -> Result<Self, String> {
        let scope = &self.scope;
        let test = self.scope.test;
        let needs_links = scope.names_a_link() || self.bounds.each().any(|bound| bound.kind == BoundKind::MaxLag);
        if self.bounds.each().next().is_none() {
            return Err("the limit sets no bound, such as min-bandwidth, min-busbw or max-p99".into());
        }
        if let Some(bound) = self.bounds.each().find(|bound| !bound.kind.applies_to(test)) {
            return Err(format!("{} does not apply to {test}", bound.kind));
        }
        if needs_links && scope.between() != Between::Gpus {
            return Err("class, lanes and max-lag are for links between GPUs".into());
        }
        Ok(self)
    }

    /// How many of a document's rows it covers, measured or not.
    pub fn covered_rows(&self, document: &Document) -> usize {
        let by_peer = PeerRouteRows::among(&document.results);
        document
            .results
            .iter()
            .filter(|row| !matches!(self.scope.fit(&row.key, document, &by_peer), Fit::Outside))
            .count()
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} for {}", self.bounds.each().join(" and "), self.scope)
    }
}

/// A document, with what every limit needs to know about it.
struct Context<'a> {
    document: &'a Document,
    by_peer: PeerRouteRows<'a>,
    lags: HashMap<usize, f64>,
    /// From a row's index to that of its second try.
    second_tries: HashMap<usize, usize>,
}

impl<'a> Context<'a> {
    fn of(document: &'a Document) -> Self {
        let rows = document.results.iter().enumerate();
        let second_tries = rows.filter_map(|(index, row)| Some((row.details.second_try_of?, index))).collect();
        Self {
            document,
            by_peer: PeerRouteRows::among(&document.results),
            lags: speed::shortfalls(document),
            second_tries,
        }
    }

    fn figure(&self, index: usize, kind: BoundKind) -> Option<f64> {
        let row = &self.document.results[index];
        kind.figure_of(row, self.lags.get(&index).copied()).filter(|_| row.is_verified())
    }

    fn evaluate(&self, scope: &'a Scope, bound: Bound) -> Evaluation<'a> {
        let mut evaluation =
            Evaluation { scope, bound, document: self.document, tried: Vec::new(), untested: Vec::new() };
        for (index, row) in
            self.document.results.iter().enumerate().filter(|(_, row)| row.details.second_try_of.is_none())
        {
            let figure = |index| Some((index, self.figure(index, bound.kind)?));
            match (scope.fit(&row.key, self.document, &self.by_peer), figure(index)) {
                (Fit::Outside, _) => {}
                (Fit::Doubtful(why), _) => evaluation.untested.push((row, why)),
                (Fit::Inside, _) if row.key.spec.is_emulated() => evaluation.untested.push((row, Untested::Emulated)),
                (Fit::Inside, None) => {
                    let why = row.fault().map_or(Untested::NoEqualLink, |fault| Untested::Fault(fault.reason.clone()));
                    evaluation.untested.push((row, why));
                }
                (Fit::Inside, Some(first)) => {
                    let second = self.second_tries.get(&index).and_then(|&second| figure(second));
                    evaluation.tried.push(Tries { row, first, second });
                }
            }
        }
        evaluation
    }

    fn evaluations(&self, limits: &'a [Limit]) -> impl Iterator<Item = Evaluation<'a>> {
        limits.iter().flat_map(move |limit| limit.bounds.each().map(move |bound| self.evaluate(&limit.scope, bound)))
    }
}

/// The rows that missed a bound, and so get a second try.
pub fn missed(limits: &[Limit], document: &Document) -> BTreeSet<usize> {
    if limits.is_empty() {
        return BTreeSet::new();
    }
    Context::of(document).evaluations(limits).flat_map(|evaluation| evaluation.rows_past_bound()).collect()
}

/// Marks each row that is past a bound, and adds a finding on each bound. A second try stands in place of the first.
pub fn judge(limits: &[Limit], document: &mut Document) {
    if limits.is_empty() {
        return;
    }
    let mut findings = Vec::<Finding>::new();
    let mut marks = Vec::new();
    for evaluation in Context::of(document).evaluations(limits) {
        marks.extend(evaluation.rows_past_bound().into_iter().map(|index| (index, evaluation.bound)));
        findings.extend(evaluation.findings());
    }
    for (index, bound) in marks {
        document.results[index].details.missed_limit.get_or_insert(bound.to_string());
    }
    // A slow figure on a GPU that others are using says nothing about the GPU.
    let is_busy = |gpu: &Endpoint| document.device(gpu).is_some_and(|gpu| gpu.other_processes > Some(0));
    for finding in findings.iter_mut().filter(|finding| finding.severity == Severity::Fail) {
        if finding.devices.iter().any(is_busy) {
            finding.severity = Severity::Unmeasured;
        }
    }
    document.findings.extend(findings);
}
