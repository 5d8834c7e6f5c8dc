//! Running a job from start to report.

use super::args::Common;
use super::report::Report;
use crate::error::Error;
use crate::group::company::Company;
use crate::group::{Folders, Venue, launcher};
use crate::interrupt;
use crate::job::{DeviceName, Job, Request, Selection};
use crate::judge::verdict::conclude;
use crate::machine::Machine;
use crate::measure::check::Check;
use crate::measure::{Task, per_rank};
use crate::record::{Document, Finding, Route, Severity, Verdict};
use crate::render::printable;
use crate::supervise::{Case, Supervisor};
use indicatif::{ProgressBar, ProgressStyle};
use std::time::Duration;

/// Starts its own ranks on this machine.
pub fn run(common: &Common, requests: &[&dyn Request]) -> Result<Verdict, Error> {
    interrupt::catch();
    launcher::refuse_shared_node()?;
    let (mut report, timeout) = (Report::open(&common.report)?, common.processes.timeout);
    let machine = Machine::discover(&DeviceName::vendors(&common.devices.devices), timeout)?;
    let job = Job::new(&Selection::new(&machine, &common.devices)?, requests)?;
    let venue = Venue::private(common.processes.rendezvous.as_deref())?;
    execute(&job, &venue.folders, None, timeout, &mut report)
}

fn begin_per_rank_files(job: &Job, company: Option<&Company>) -> Result<(), Error> {
    for case in &job.cases {
        let Some(folder) = case.task.per_rank() else { continue };
        for rank in (0..case.seats.len()).filter(|&rank| company.is_none_or(|company| company.group.rank() == rank)) {
            let refuse = |error| Error::Usage(format!("--per-rank: cannot write in {}: {error}", folder.display()));
            per_rank::begin(folder, rank).map_err(refuse)?;
        }
    }
    Ok(())
}

/// Draws only on a terminal, and wipes itself when dropped.
fn progress_bar(job: &Job) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed:>3} {wide_msg}").expect("the template is valid");
    let rows = job.cases.iter().map(|case| case.rows.len() as u64).sum();
    let bar = ProgressBar::new(rows).with_style(style);
    bar.enable_steady_tick(Duration::from_millis(500));
    bar
}

/// A broken link can freeze the whole machine, so a check's pair is on the screen or in the log before it is touched.
fn announce(case: &Case, bar: &ProgressBar) {
    bar.set_message(printable(&case.title()).to_string());
    if matches!(case.task, Task::Check(Check::Direct { route: Route::Peer, .. })) && case.refusal.is_none() {
        if bar.is_hidden() { super::say(&case.title()) } else { bar.force_draw() }
    }
}

/// Whatever ends the run, the finished results are saved and shown.
pub fn execute(
    job: &Job,
    folders: &Folders,
    company: Option<&Company>,
    timeout: Duration,
    report: &mut Report,
) -> Result<Verdict, Error> {
    begin_per_rank_files(job, company)?;
    let mut document = job.document.clone();
    let mut supervisor = Supervisor::new(&job.cases, folders, company, timeout, job.flag_memory);
    let sum_up = |document: &mut Document| {
        document.coverage = job.coverage(document);
        job.diagnose(document);
        conclude(document);
    };
    // A file from an earlier run must not outlive this one's crash.
    sum_up(&mut document);
    report.outputs.save(&document).map_err(Error::Usage)?;

    let bar = progress_bar(job);
    let ended = job.cases.iter().try_for_each(|case| {
        announce(case, &bar);
        supervisor.run(case, &mut |row| {
            bar.inc(1);
            document.results.push(row);
            if report.outputs.is_due() {
                sum_up(&mut document);
                // The last save reports a disk that is still full.
                report.outputs.save_if_due(&document).ok();
            }
        })
    });
    bar.finish_and_clear();

    document.complete = ended.is_ok();
    if let Err(Error::Failed(cause)) = &ended {
        document.findings.push(Finding::new("cut-short", Severity::Fail, format!("the run was cut short: {cause}")));
    }
    sum_up(&mut document);
    let reported = report.finish(&document);
    ended.and(reported).map(|()| document.verdict)
}
