//! A document's verdict, and the line that sums it up.

use super::trust;
use crate::model::{Document, Measurement, Severity, Status, Verdict};
use crate::units::counted;
use itertools::Itertools;

fn of_row(row: &Measurement) -> Verdict {
    match row.status {
        status if status.is_failure() => Verdict::Fail,
        Status::Unsupported | Status::Skipped if !row.optional => Verdict::Unmeasured,
        _ => Verdict::Pass,
    }
}

fn of_severity(severity: Severity) -> Verdict {
    match severity {
        Severity::Fail => Verdict::Fail,
        Severity::Unmeasured => Verdict::Unmeasured,
        Severity::Note | Severity::Suspicion => Verdict::Pass,
    }
}

fn explain(row: &Measurement, others: usize) -> String {
    let more = if others > 0 { format!(" (and {others} more)") } else { String::new() };
    format!("{}: {}: {}{more}", row.title(), row.status, row.reason.as_deref().unwrap_or("no reason given"))
}

fn pass_summary(document: &Document) -> String {
    let measured = document.results.iter().filter(|row| row.verified && row.settings.mechanism.is_none());
    let count = Some(measured.count()).filter(|&count| count > 0);
    let count = count.map(|count| format!("{}, every byte verified", counted(count, "result")));
    let parts = trust::assurance(document).into_iter().chain(count);
    parts.reduce(|first, second| format!("{first}; {second}")).unwrap_or("no transfer was started".into())
}

/// The worst that the rows and findings say. An unfinished run never passes.
pub fn conclude(document: &mut Document) {
    let unfinished = if document.complete { Verdict::Pass } else { Verdict::Unmeasured };
    let findings = document.findings.iter().map(|finding| of_severity(finding.severity));
    let verdict = document.results.iter().map(of_row).chain(findings).fold(unfinished, Verdict::max);
    let rows: Vec<_> = document.results.iter().filter(|row| of_row(row) == verdict).collect();
    let finding = document.findings.iter().find(|finding| of_severity(finding.severity) == verdict);
    document.summary = match (verdict, rows.first(), finding) {
        (Verdict::Pass, ..) => pass_summary(document),
        (Verdict::Fail, Some(row), _) => {
            let failure = trust::warning(document, row).unwrap_or_else(|| explain(row, rows.len() - 1));
            [failure].into_iter().chain(trust::suspicion(document, row)).join("; ")
        }
        (_, Some(row), _) => explain(row, rows.len() - 1),
        (_, None, Some(finding)) => finding.message.clone(),
        (_, None, None) => "the run did not finish".into(),
    };
    document.verdict = verdict;
}
