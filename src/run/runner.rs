//! One pass through a job's cases, with a second try for those that miss a limit.

use super::workers::Supervisor;
use super::{Job, Outputs, Report, task_files};
use crate::error::Error;
use crate::group::Folders;
use crate::group::session::PeerSession;
use crate::judge::limits::{self, Limit};
use crate::judge::{advice, coverage, lagging, suspects, verdict};
use crate::logging;
use crate::model::{Document, Facts, Finding, Route, Severity, Verdict};
use crate::suite::Case;
use crate::text::printable;
use indicatif::{ProgressBar, ProgressStyle};
use std::ops::Range;
use std::time::Duration;

/// What a profile asks of its results.
#[derive(Default)]
pub struct Criteria {
    pub limits: Vec<Limit>,
    pub gpus: Option<usize>,
    pub advise: bool,
}

impl Criteria {
    pub fn has_limits(&self) -> bool {
        !self.limits.is_empty() || self.gpus.is_some()
    }
}

pub struct Runner<'a> {
    job: &'a Job,
    criteria: &'a Criteria,
    supervisor: Supervisor<'a>,
    bar: ProgressBar,
    passes: u64,
}

/// Draws only on a terminal, and wipes itself when dropped.
fn progress_bar(job: &Job) -> ProgressBar {
    if !logging::shows_progress() {
        return ProgressBar::hidden();
    }
    let style =
        ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed:>3} {wide_msg}").expect("the template is valid");
    let rows = job.cases.iter().map(|case| case.keys().len() as u64).sum();
    let bar = ProgressBar::new(rows).with_style(style);
    bar.enable_steady_tick(Duration::from_millis(500));
    bar
}

/// Brings all that is derived from the results up to date.
fn judge(job: &Job, document: &mut Document) {
    document.coverage = coverage::measured(document, job.gpus);
    lagging::update_findings(document);
    suspects::add_to(document, &job.notes);
    verdict::conclude(document);
}

impl<'a> Runner<'a> {
    pub fn new(
        job: &'a Job,
        folders: &'a Folders,
        session: Option<&'a PeerSession>,
        timeout: Duration,
        criteria: &'a Criteria,
    ) -> Result<Self, Error> {
        task_files::begin(&job.cases, session.map(|session| session.group.rank()))?;
        let supervisor = Supervisor::new(&job.cases, folders, session, timeout, job.flag_memory);
        Ok(Self { job, criteria, supervisor, bar: progress_bar(job), passes: 0 })
    }

    /// Runs a job as one process of a session, and tells the others if it cannot go on.
    pub fn run_in_session(
        job: &Job,
        session: &PeerSession,
        timeout: Duration,
        report: &mut Report,
    ) -> Result<Verdict, Error> {
        let criteria = Criteria::default();
        let runner = Runner::new(job, &session.dirs.folders, Some(session), timeout, &criteria);
        runner.and_then(|mut runner| runner.run_once(report)).inspect_err(|error| session.abandon(error))
    }

    /// Whatever ends the run, the finished results are saved and shown.
    pub fn run_once(&mut self, report: &mut Report) -> Result<Verdict, Error> {
        report.outputs.save(&self.blank()).map_err(Error::Usage)?;
        let (mut document, ended) = self.pass(Some(&mut report.outputs));
        self.close(&mut document);
        let reported = report.finish(&document);
        ended.and(reported).map(|()| document.verdict)
    }

    /// The document before any result. It is saved first, so that an earlier run's file cannot outlive a crash.
    pub(super) fn blank(&self) -> Document {
        let mut document = self.job.document.clone();
        judge(self.job, &mut document);
        document
    }

    /// A notice on stderr, above the progress bar.
    pub(super) fn notify(&self, line: &str) {
        self.bar.suspend(|| log::info!("{line}"));
    }

    /// A broken link can freeze the whole machine, so each pair is on the screen or in the log before its first use.
    fn announce(&self, case: &Case) {
        self.bar.set_message(printable(&case.title()));
        let is_first_use = case.task.probes_path() && case.template.route == Some(Route::Peer) && self.passes == 1;
        if is_first_use && case.refusal.is_none() {
            if self.bar.is_hidden() { log::info!("{}", case.title()) } else { self.bar.force_draw() }
        }
    }

    /// Gives the finished results whatever ends it, and saves them to `outputs` as they come.
    pub(super) fn pass(&mut self, outputs: Option<&mut Outputs>) -> (Document, Result<(), Error>) {
        self.passes += 1;
        self.bar.set_position(0);
        // Every pass tries every path again, to show whether a fault comes and goes.
        self.supervisor.forget_failures();
        let mut document = self.job.document.clone();
        let ended = self.first_tries(&mut document, outputs).and_then(|rows| self.second_tries(&mut document, rows));
        document.complete = ended.is_ok();
        if let Err(Error::Failed(reason)) = &ended {
            document.findings.push(Finding::new(Severity::Fail, Facts::CutShort { reason: reason.clone() }));
        }
        if let Some(expected) = self.criteria.gpus.filter(|_| ended.is_ok()) {
            document.findings.extend(limits::judge_gpu_count(expected, self.job.gpus.installed, &document));
        }
        limits::judge(&self.criteria.limits, &mut document);
        judge(self.job, &mut document);
        log::debug!("pass {}: {}: {}", self.passes, document.verdict, document.summary);
        (document, ended)
    }

    /// Gives the indices of each case's rows among the results.
    fn first_tries(
        &mut self,
        document: &mut Document,
        mut outputs: Option<&mut Outputs>,
    ) -> Result<Vec<Range<usize>>, Error> {
        let job = self.job;
        let mut rows_by_case = Vec::new();
        for case in &job.cases {
            let first = document.results.len();
            self.announce(case);
            self.supervisor.run(case, &mut |row| {
                self.bar.inc(1);
                document.results.push(row);
                if let Some(outputs) = outputs.as_deref_mut().filter(|outputs| outputs.is_due()) {
                    judge(job, document);
                    // An error is ignored here: the last save reports it if it lasts.
                    outputs.save(document).ok();
                }
            })?;
            rows_by_case.push(first..document.results.len());
        }
        Ok(rows_by_case)
    }

    /// These come last, when whatever disturbed the first try has had time to pass, and every link's equals are known.
    fn second_tries(&mut self, document: &mut Document, rows_by_case: Vec<Range<usize>>) -> Result<(), Error> {
        let missed = limits::missed(&self.criteria.limits, document);
        for (case, rows) in self.job.cases.iter().zip(rows_by_case) {
            if missed.range(rows.clone()).next().is_none() {
                continue;
            }
            log::debug!("{} missed a limit, and gets a second try", case.title());
            self.bar.set_message(printable(&format!("{}, again", case.title())));
            let mut unmatched: Vec<_> = rows.collect();
            self.supervisor.run(case, &mut |mut row| {
                let first_try = unmatched.iter().position(|&index| document.results[index].key == row.key);
                row.details.second_try_of = first_try.map(|at| unmatched.remove(at));
                if row.is_failure() || row.details.second_try_of.is_some_and(|first| missed.contains(&first)) {
                    document.results.push(row);
                }
            })?;
        }
        Ok(())
    }

    /// Clears the progress bar, and adds the advice to the run's last document.
    pub(super) fn close(&self, document: &mut Document) {
        self.bar.finish_and_clear();
        if self.criteria.advise && document.complete {
            document.findings.extend(advice::findings(document));
        }
    }
}
