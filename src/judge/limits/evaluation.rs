//! How the results fared against one bound.

use super::scope::Scope;
use crate::alike::in_all;
use crate::model::{Bound, Document, Endpoint, Facts, Finding, LimitId, LimitResults, MissedLimit, Row, Severity};
use crate::model::{UnmeasuredLimit, Untested};
use itertools::Itertools;

/// The first and any second try of one case, each as the row's index and its figure.
pub struct Tries<'a> {
    pub row: &'a Row,
    pub first: (usize, f64),
    pub second: Option<(usize, f64)>,
}

impl Tries<'_> {
    fn first_figure(&self) -> f64 {
        self.first.1
    }

    /// The second try decides, where there is one.
    fn last_figure(&self) -> f64 {
        self.second.unwrap_or(self.first).1
    }
}

pub struct Evaluation<'a> {
    pub scope: &'a Scope,
    pub bound: Bound,
    pub document: &'a Document,
    pub tried: Vec<Tries<'a>>,
    pub untested: Vec<(&'a Row, Untested)>,
}

fn devices<'a>(rows: &[&Tries<'a>]) -> impl Iterator<Item = &'a Endpoint> {
    rows.iter().flat_map(|tried| tried.row.key.parties.iter()).unique().sorted()
}

impl<'a> Evaluation<'a> {
    pub fn rows_past_bound(&self) -> Vec<usize> {
        let tries = self.tried.iter().flat_map(|tried| [Some(tried.first), tried.second]).flatten();
        tries.filter(|&(_, figure)| !self.bound.allows(figure)).map(|(index, _)| index).collect()
    }

    pub fn findings(&self) -> Vec<Finding> {
        let (met, missed): (Vec<_>, Vec<_>) =
            self.tried.iter().partition(|tried| self.bound.allows(tried.last_figure()));
        let at_second_try: Vec<_> =
            met.iter().copied().filter(|tried| !self.bound.allows(tried.first_figure())).collect();
        let mut findings = Vec::new();
        if let Some(results) = self.results(&missed, Tries::last_figure) {
            let facts = Facts::LimitMissed(MissedLimit::Bound(results.into()));
            findings.push(Finding::new(Severity::Fail, facts).about(devices(&missed)));
        }
        if let Some(results) = self.results(&at_second_try, Tries::first_figure) {
            let facts = Facts::LimitMetAtSecondTry(results);
            findings.push(Finding::new(Severity::Suspicion, facts).about(devices(&at_second_try)));
        }
        findings
            .extend(self.unmeasured().map(|limit| Finding::new(Severity::Unmeasured, Facts::LimitUnmeasured(limit))));
        // A run that was cut short has not met the limit, even if all of its rows so far have.
        if findings.is_empty()
            && self.document.complete
            && let Some(results) = self.results(&met, Tries::first_figure)
        {
            findings.push(Finding::new(Severity::Note, Facts::LimitMet(LimitResults { common_gpu: None, ..results })));
        }
        findings
    }

    fn id(&self) -> LimitId {
        LimitId { bound: self.bound, scope: self.scope.to_string() }
    }

    fn covered(&self) -> usize {
        self.tried.len() + self.untested.len()
    }

    /// `None` if there are no rows. `figure` is the one by which the worst is picked.
    fn results(&self, rows: &[&Tries<'a>], figure: fn(&Tries<'a>) -> f64) -> Option<LimitResults> {
        let badness = |tried: &Tries<'a>| self.bound.kind.badness(figure(tried));
        let worst = rows.iter().max_by(|one, other| badness(one).total_cmp(&badness(other)))?;
        Some(LimitResults {
            limit: self.id(),
            count: rows.len(),
            covered: self.covered(),
            worst_case: worst.row.key.clone(),
            first_try: worst.first_figure(),
            second_try: worst.second.map(|(_, figure)| figure),
            common_gpu: self.common_gpu(rows),
        })
    }

    fn common_gpu(&self, rows: &[&Tries]) -> Option<(Endpoint, String)> {
        let common = in_all(rows.iter().map(|tried| &tried.row.key.parties[..]));
        let gpu = common.into_iter().filter(|id| !id.is_host_memory()).exactly_one().ok()?;
        let address = self.document.device(gpu)?.pci.clone().filter(|_| rows.len() > 1)?;
        Some((gpu.clone(), address))
    }

    fn unmeasured(&self) -> Option<UnmeasuredLimit> {
        if let Some((row, why)) = self.untested.first() {
            return Some(UnmeasuredLimit::Results {
                limit: self.id(),
                count: self.untested.len(),
                covered: self.covered(),
                first_case: row.key.clone(),
                why: why.clone(),
            });
        }
        (self.tried.is_empty() && self.document.complete).then(|| UnmeasuredLimit::NoMatch {
            limit: self.id(),
            between: self.scope.between(),
            would_match: self.scope.other_ends(self.document),
        })
    }
}
