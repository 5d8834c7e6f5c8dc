//! Multicast where nobody asked for it by name: as a row of `check`, and as a candidate of `--algo auto`.
//!
//! It depends on the fabric manager and the switch's firmware, and can fail on a machine whose links are good. So it
//! runs as a case of its own, whose failure affects no other result and becomes a finding.

use super::Runner;
use crate::error::{Error, Fault};
use crate::model::{Cause, Document, Facts, Finding, FindingKind, Row, Severity};
use crate::suite::Case;

/// The candidate's figures in place of those of `row`, if they are faster. A failure of `row` stays.
fn faster(row: Row, candidates: &[Row]) -> Row {
    let is_comparable = |other: &&Row| other.key.size_bytes == row.key.size_bytes && other.is_verified();
    let Some(other) = candidates.iter().find(is_comparable).filter(|_| row.is_verified()) else { return row };
    let timed = [&row, other].iter().map(|row| row.details.candidates.unwrap_or(1)).sum();
    let mut best = if other.median_ns() < row.median_ns() {
        Row { key: row.key, optional: row.optional, ..other.clone() }
    } else {
        row
    };
    best.details.candidates = Some(timed);
    best
}

/// Drops the finding on multicast where our other tests fail too. The fault then lies elsewhere, and the advice would
/// mislead.
pub(super) fn drop_explained_failure(document: &mut Document) {
    if document.results.iter().any(|row| row.is_failure() && !row.key.spec.is_by_library()) {
        document.findings.retain(|finding| finding.kind() != FindingKind::MulticastFailed);
    }
}

impl Runner<'_> {
    /// Runs the cases of one round, after any multicast that is among them or that is a candidate of one.
    pub(super) fn run_with_multicast(
        &mut self,
        cases: &[&Case],
        deliver: &mut dyn FnMut(usize, Row),
    ) -> Result<(), Error> {
        let mut others = Vec::new();
        for (at, case) in cases.iter().enumerate() {
            if case.task.is_unrequested_multicast() {
                self.try_multicast(case)?.into_iter().for_each(|row| deliver(at, row));
            } else {
                let candidates = case.by_multicast.as_ref().map(|case| self.try_multicast(case)).transpose()?;
                others.push((at, candidates.unwrap_or_default()));
            }
        }
        let round: Vec<_> = others.iter().map(|&(at, _)| cases[at]).collect();
        self.supervisor.run(&round, &mut |index, row| deliver(others[index].0, faster(row, &others[index].1)))
    }

    /// The rows of a multicast case, none of which is a failure. After one has failed, no other is tried.
    fn try_multicast(&mut self, case: &Case) -> Result<Vec<Row>, Error> {
        let skipped =
            |why: &str| case.keys().into_iter().map(|key| case.failed_row(key, &Fault::not_tried(why))).collect();
        if self.has_finding(FindingKind::MulticastFailed) {
            return Ok(skipped("multicast failed earlier"));
        }
        let mut rows = Vec::new();
        let after_last_row = match self.supervisor.run(&[case], &mut |_, row| rows.push(row)) {
            Err(Error::Failed(reason)) => Some(Fault::failed(reason)),
            ended => ended.map(|()| None)?,
        };
        // A shortage on this host, or the loss of another rank of the job, is not the fault of multicast.
        let is_own = |fault: &&Fault| fault.is_error() && fault.cause != Some(Cause::LocalResource);
        let fault = rows.iter().filter_map(Row::fault).find(is_own).cloned().or(after_last_row);
        let Some(fault) = fault.filter(|_| self.supervisor.first_loss().is_none()) else { return Ok(rows) };
        let why = format!("multicast failed: {fault}");
        let finding =
            Finding::new(Severity::Unmeasured, Facts::MulticastFailed { status: fault.status, reason: fault.reason });
        self.rerun_findings.push(Finding { devices: case.template.ranks.clone(), ..finding });
        Ok(skipped(&why))
    }
}
