//! `run --dry-run`.

use super::pass::Criteria;
use super::report::print_only;
use crate::error::{Error, Fault};
use crate::job::Job;
use crate::model::{Document, Measurement, Settings, Verdict};
use crate::render::{Format, Screen, printable, render};
use crate::supervise::Case;
use crate::units::{self, counted};
use itertools::Itertools;

/// Such as "allreduce, 8 ranks: peer route; 1 KiB to 1 GiB (21 sizes); algo auto".
fn describe(case: &Case) -> String {
    let sizes: Vec<_> = case.rows.iter().filter_map(|row| row.size_bytes).unique().map(units::size).collect();
    let sizes = match &sizes[..] {
        [first, _, _, .., last] => format!("{first} to {last} ({} sizes)", sizes.len()),
        few => few.join(", "),
    };
    let route = case.rows.first().and_then(|row| row.route).map(|route| format!("{route} route"));
    let settings = Settings::in_words(case.rows.iter().map(|row| &row.settings)).join(", ");
    let refusal = case.refusal.as_ref().map(|fault| format!("{}: {}", fault.status, fault.reason));
    let parts = [route, Some(sizes), Some(settings), refusal].into_iter().flatten().filter(|part| !part.is_empty());
    let devices = case.slots.iter().map(|slot| slot.device.label()).join(" ");
    format!(
        "{:<14} {devices}: {}",
        case.rows.first().map(|row| row.test.to_string()).unwrap_or_default(),
        { parts }.join("; ")
    )
}

/// Other formats than the table hold the rows that a run would fill, as skipped.
pub fn show(job: &Job, criteria: &Criteria, format: Format) -> Result<Verdict, Error> {
    let blank = |case: &Case| -> Vec<Measurement> {
        let why = case.refusal.clone().unwrap_or(Fault::skipped("this is a dry run"));
        case.rows.iter().map(|row| why.fail_row(row.clone())).collect()
    };
    let document = Document { results: job.cases.iter().flat_map(blank).collect(), ..job.document.clone() };
    let total = format!(
        "{} with {}; nothing was measured",
        counted(job.cases.len(), "case"),
        counted(document.results.len(), "result")
    );
    if format != Format::Table {
        return print_only(&render(&Document { summary: total, ..document }, format, &Screen::stdout()));
    }
    let limits = criteria
        .limits
        .iter()
        .map(|limit| format!("{:<14} {limit} covers {}", "limit", counted(limit.reach(&document), "result")));
    let gpus = criteria.gpus.map(|gpus| {
        format!("{:<14} {} expected, {} to be tested", "limit", counted(gpus, "GPU"), document.gpus().len())
    });
    let findings = document.findings.iter().map(|finding| format!("{:<14} {}", finding.severity, finding.message));
    let lines = job.cases.iter().map(describe).chain(limits).chain(gpus).chain(findings).chain([total]);
    print_only(&lines.map(|line| printable(&line) + "\n").collect::<String>())
}
