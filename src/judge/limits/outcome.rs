//! How the results fared against one bound, in words.

use super::bound::Bound;
use super::scope::Scope;
use super::{MET, MISSED, UNMEASURED};
use crate::model::{Document, Finding, HOST, Measurement, Severity};
use itertools::Itertools;

/// Each try is a row's index and its figure.
pub struct Tried<'a> {
    pub row: &'a Measurement,
    pub first: (usize, f64),
    pub second: Option<(usize, f64)>,
}

impl Tried<'_> {
    fn standing(&self) -> f64 {
        self.second.unwrap_or(self.first).1
    }
}

pub struct Outcome<'a> {
    pub scope: &'a Scope,
    pub bound: Bound,
    pub document: &'a Document,
    pub tried: Vec<Tried<'a>>,
    /// Each with the reason.
    pub unmeasured: Vec<(&'a Measurement, &'a str)>,
}

impl Outcome<'_> {
    pub fn rows_past_bound(&self) -> Vec<usize> {
        let tries = self.tried.iter().flat_map(|tried| [Some(tried.first), tried.second]).flatten();
        tries.filter(|&(_, figure)| !self.bound.allows(figure)).map(|(index, _)| index).collect()
    }

    pub fn findings(&self) -> Vec<Finding> {
        let (met, missed): (Vec<_>, Vec<_>) = self.tried.iter().partition(|tried| self.bound.allows(tried.standing()));
        let at_second_try: Vec<_> = met.iter().copied().filter(|tried| !self.bound.allows(tried.first.1)).collect();
        let mut findings = Vec::new();
        if !missed.is_empty() {
            findings.push(self.on(&missed, MISSED, Severity::Fail, "missed by"));
        }
        if !at_second_try.is_empty() {
            findings.push(self.on(
                &at_second_try,
                "limit-met-at-second-try",
                Severity::Suspicion,
                "missed only at first by",
            ));
        }
        findings.extend(self.gap());
        // The rows of a run that was cut short are too few to meet it.
        if findings.is_empty() && self.document.complete {
            findings.push(Finding { devices: Vec::new(), ..self.on(&met, MET, Severity::Note, "met by") });
        }
        findings
    }

    fn count(&self) -> usize {
        self.tried.len() + self.unmeasured.len()
    }

    fn on(&self, rows: &[&Tried], kind: &str, severity: Severity, verb: &str) -> Finding {
        let Self { bound, scope, .. } = self;
        let figure = self.bound.figure;
        let badness = |tried: &Tried| figure.badness(if kind == MISSED { tried.standing() } else { tried.first.1 });
        let worst = rows.iter().max_by(|one, other| badness(one).total_cmp(&badness(other))).expect("there is a row");
        let figures = [Some(worst.first), worst.second]
            .into_iter()
            .flatten()
            .map(|(_, value)| figure.text(value))
            .join(", then ");
        let common =
            self.common_gpu(rows).filter(|_| kind != MET).map(|gpu| format!(", all with {gpu}")).unwrap_or_default();
        let count = rows.len();
        let of = self.count();
        let which = if rows.len() > 1 { "; the worst is" } else { ":" };
        let message =
            format!("{bound} for {scope} is {verb} {count} of {of}{common}{which} {}, at {figures}", worst.row.title());
        Finding::new(kind, severity, message).about(rows.iter().flat_map(|tried| &tried.row.devices).unique().sorted())
    }

    /// The one device that is in all of these rows.
    fn common_gpu(&self, rows: &[&Tried]) -> Option<String> {
        let is_in_all = |id: &&String| rows.iter().all(|tried| tried.row.devices.contains(id));
        let id = rows[0].row.devices.iter().filter(|id| *id != HOST).filter(is_in_all).exactly_one().ok()?;
        let address = self.document.device(id)?.pci.as_ref().filter(|_| rows.len() > 1)?;
        Some(format!("{id} ({address})"))
    }

    fn gap(&self) -> Option<Finding> {
        let Self { bound, scope, .. } = self;
        let unmeasured = |what| Finding::new(UNMEASURED, Severity::Unmeasured, format!("{bound} for {scope} {what}"));
        if let Some((row, why)) = self.unmeasured.first() {
            let count = self.unmeasured.len();
            let of = self.count();
            return Some(unmeasured(format!("is untested for {count} of {of}, such as {}: {why}", row.title())));
        }
        let advice = match scope.other_ends(self.document) {
            Some(ends) => {
                format!("to judge results that are not {}, add between = \"{ends}\"", scope.between().phrase())
            }
            None => "see what the profile measures with --dry-run".into(),
        };
        let finding = unmeasured(format!("matches no result {}", scope.between().phrase())).advising(advice);
        (self.tried.is_empty() && self.document.complete).then_some(finding)
    }
}
