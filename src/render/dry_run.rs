//! `run --dry-run`: the cases that would run, and what each limit would cover.

use super::{Format, Screen, printable, render};
use crate::judge::limits::Limit;
use crate::model::{CaseKey, Document, Endpoint, Fault, Row, Summary, settings_in_words};
use crate::units::{self, counted};
use itertools::Itertools;

pub struct PlannedCase {
    pub ranks: Vec<Endpoint>,
    pub keys: Vec<CaseKey>,
    pub optional: bool,
    pub refusal: Option<Fault>,
}

fn line(label: impl ToString, text: impl std::fmt::Display) -> String {
    printable(&format!("{:<14} {text}", label.to_string())) + "\n"
}

impl PlannedCase {
    /// Such as "allreduce      cuda:0 cuda:1: peer route; 1 KiB to 1 GiB (21 sizes); algo auto".
    fn line(&self) -> Option<String> {
        let first = self.keys.first()?;
        let sizes: Vec<_> = self.keys.iter().filter_map(|key| key.size_bytes).unique().map(units::size).collect();
        let sizes = match &sizes[..] {
            [first, _, _, .., last] => format!("{first} to {last} ({} sizes)", sizes.len()),
            few => few.join(", "),
        };
        let route = first.route.map(|route| format!("{route} route"));
        let settings = settings_in_words(self.keys.iter().flat_map(CaseKey::settings)).join(", ");
        let refusal = self.refusal.as_ref().map(|fault| format!("{}: {fault}", fault.status));
        let mut parts =
            [route, Some(sizes), Some(settings), refusal].into_iter().flatten().filter(|part| !part.is_empty());
        Some(line(first.test(), format!("{}: {}", self.ranks.iter().join(" "), parts.join("; "))))
    }

    fn skipped_rows(&self) -> impl Iterator<Item = Row> {
        let why = self.refusal.clone().unwrap_or(Fault::skipped("this is a dry run"));
        self.keys.iter().map(move |key| Row { optional: self.optional, ..Row::failed(key.clone(), why.clone()) })
    }
}

/// Other formats than the table hold the rows that a run would give, as skipped.
pub fn dry_run(
    machine: &Document,
    cases: &[PlannedCase],
    limits: &[Limit],
    expected_gpus: Option<usize>,
    format: Format,
    screen: &Screen,
) -> String {
    let results: Vec<_> = cases.iter().flat_map(PlannedCase::skipped_rows).collect();
    let summary = Summary::DryRun { cases: cases.len(), results: results.len() };
    let document = Document { results, summary, ..machine.clone() };
    if format != Format::Table {
        return render(&document, format, screen);
    }
    let limits = limits
        .iter()
        .map(|limit| line("limit", format!("{limit} covers {}", counted(limit.covered_rows(&document), "result"))));
    let gpus = expected_gpus.map(|gpus| {
        line("limit", format!("{} expected, {} to be tested", counted(gpus, "GPU"), document.gpus().len()))
    });
    let findings = document.findings.iter().map(|finding| line(finding.severity, finding));
    let total = format!("{}\n", document.summary);
    cases.iter().filter_map(PlannedCase::line).chain(limits).chain(gpus).chain(findings).chain([total]).collect()
}
