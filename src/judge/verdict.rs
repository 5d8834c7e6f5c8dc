//! A document's verdict and its summary line, for every kind of document.

use super::sharing::SharingFailures;
use super::{cluster, curves, nominal, paths, speed, suspects};
use crate::model::{Document, Fault, Finding, FindingKind, ImportedContent, Row, Severity, Status, Summary, Verdict};
use itertools::Itertools;

const MOST_CAVEATS: usize = 2;

/// Which finding the summary names. A hardware fault or a truncated file comes before the failed rows that it causes.
/// Slow links come before their cause, since their message names it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    BeforeRows,
    SlowLinks,
    Other,
}

fn precedence(finding: &Finding) -> Precedence {
    use FindingKind::*;
    match finding.kind() {
        HardwareFault | FabricDown | ErrorCounter | ConfidentialComputing | Incomplete => Precedence::BeforeRows,
        LaggingLink | SlowLink => Precedence::SlowLinks,
        _ => Precedence::Other,
    }
}

fn of_row(row: &Row) -> Verdict {
    match row.status() {
        Status::Corrupt | Status::Timeout | Status::Failed => Verdict::Fail,
        Status::Unsupported | Status::Skipped if !row.optional || row.fault().is_some_and(Fault::is_error) => {
            Verdict::Unmeasured
        }
        Status::Ok | Status::Unsupported | Status::Skipped => Verdict::Pass,
    }
}

fn of_severity(severity: Severity) -> Verdict {
    match severity {
        Severity::Fail => Verdict::Fail,
        Severity::Unmeasured => Verdict::Unmeasured,
        Severity::Note | Severity::Suspicion => Verdict::Pass,
    }
}

/// The worst that the rows and findings say. An unfinished run never passes.
pub fn of(document: &Document) -> Verdict {
    let unfinished = if document.complete { Verdict::Pass } else { Verdict::Unmeasured };
    let findings = document.findings.iter().map(|finding| of_severity(finding.severity));
    document.results.iter().map(of_row).chain(findings).fold(unfinished, Verdict::max)
}

fn pass_summary(document: &Document) -> Summary {
    if document.source.is_another_tool() {
        let content =
            if document.results.is_empty() { ImportedContent::Topology } else { ImportedContent::Measurements };
        return Summary::Imported { tool: document.source.tool.clone(), content };
    }
    if document.results.is_empty() {
        let suspicions = document.findings.iter().filter(|finding| finding.severity == Severity::Suspicion).count();
        return Summary::Topology { devices: document.devices.len(), suspicions };
    }
    let results = document.results.iter().filter(|row| row.is_verified() && row.key.spec.mechanism().is_none());
    let is_caveat = |finding: &&Finding| {
        finding.allowed || matches!(finding.kind(), FindingKind::NarrowLink | FindingKind::IpcMode)
    };
    let caveats = document.findings.iter().filter(is_caveat).sorted_by_key(|finding| precedence(finding));
    let caveats = caveats.take(MOST_CAVEATS).cloned().collect();
    Summary::Verified { paths: paths::verified(document), results: results.count(), caveats }
}

/// The summary of a run that did not pass: the first row with that verdict, or the most important such finding.
fn problem(document: &Document, verdict: Verdict) -> Summary {
    let findings = document.findings.iter().filter(|finding| of_severity(finding.severity) == verdict);
    let finding = findings.min_by_key(|finding| precedence(finding));
    let is_outranked = finding.is_some_and(|finding| precedence(finding) == Precedence::BeforeRows);
    let rows = document.results.iter().filter(|row| of_row(row) == verdict && !is_outranked);
    let sharing = SharingFailures::of(document);
    // What fails in only one way of sharing memory is the lesser problem.
    let mut rows = rows.sorted_by_cached_key(|row| sharing.explain(row));
    if let Some(row @ Row { result: Err(fault), .. }) = rows.next() {
        let hint = row.is_failure().then(|| suspects::hint(document, row, &sharing)).flatten();
        if let Some(broken) = sharing.summary(row) {
            return Summary::BrokenSharing(broken, hint);
        }
        return match paths::broken_peer_access(document, row) {
            Some(broken) => Summary::BrokenPeerAccess(broken, hint),
            None => Summary::Result { case: row.key.clone(), fault: fault.clone(), others: rows.count(), hint },
        };
    }
    finding.map_or(Summary::Unfinished, |finding| Summary::Finding(finding.clone().into()))
}

/// Fills in the curves, the nominal rates and the marks on slow rows.
pub fn annotate(document: &mut Document) {
    document.curves = curves::summarise(&document.results);
    nominal::mark_rows(document);
    speed::mark_rows_of_bare_findings(document);
}

/// Fills in all that follows from a document's results and findings, with the verdict and the summary.
pub fn conclude(document: &mut Document) {
    annotate(document);
    document.verdict = of(document);
    let findings = document.findings.iter().filter(|finding| of_severity(finding.severity) == document.verdict);
    if let Some(summary) = cluster::summary(document, findings) {
        document.summary = summary;
        return;
    }
    let problem = (document.verdict != Verdict::Pass).then(|| problem(document, document.verdict));
    document.summary = match document.endurance.clone() {
        Some(endurance) => Summary::LongRun { endurance, problem: problem.map(Box::new) },
        None => problem.unwrap_or_else(|| pass_summary(document)),
    };
}
