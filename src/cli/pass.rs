//! One pass through a job's cases, with a second try for those that miss a limit.

use crate::error::Error;
use crate::group::Folders;
use crate::group::session::PeerSession;
use crate::job::Job;
use crate::judge::limits::{self, Limit};
use crate::judge::{advice, verdict};
use crate::measure::Task;
use crate::measure::check::Check;
use crate::model::{Document, Finding, Route, Severity};
use crate::render::{Outputs, printable};
use crate::sampling::per_rank;
use crate::supervise::{Case, Supervisor};
use indicatif::{ProgressBar, ProgressStyle};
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

fn begin_per_rank_files(job: &Job, session: Option<&PeerSession>) -> Result<(), Error> {
    for case in &job.cases {
        let Some(folder) = case.task.per_rank() else { continue };
        for rank in (0..case.slots.len()).filter(|&rank| session.is_none_or(|session| session.group.rank() == rank)) {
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
    let bar =
        if crate::logging::shows_progress() { ProgressBar::new(rows) } else { ProgressBar::hidden() }.with_style(style);
    bar.enable_steady_tick(Duration::from_millis(500));
    bar
}

fn sum_up(job: &Job, document: &mut Document) {
    document.coverage = job.coverage(document);
    job.diagnose(document);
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
        begin_per_rank_files(job, session)?;
        let supervisor = Supervisor::new(&job.cases, folders, session, timeout, job.flag_memory);
        Ok(Self { job, criteria, supervisor, bar: progress_bar(job), passes: 0 })
    }

    /// The document before any result. Saving it keeps a file from an earlier run from outliving this one's crash.
    pub fn blank(&self) -> Document {
        let mut document = self.job.document.clone();
        sum_up(self.job, &mut document);
        document
    }

    pub fn say(&self, line: &str) {
        self.bar.suspend(|| super::say(line));
    }

    /// A broken link can freeze the whole machine, so a check's pair is on the screen or in the log before it is first
    /// touched.
    fn announce(&self, case: &Case) {
        self.bar.set_message(printable(&case.title()).to_string());
        let is_risky = matches!(case.task, Task::Check(Check::Direct { route: Route::Peer, .. }));
        if is_risky && case.refusal.is_none() && self.passes == 1 {
            if self.bar.is_hidden() { super::say(&case.title()) } else { self.bar.force_draw() }
        }
    }

    /// Gives the finished results whatever ends it, and saves them to `outputs` as they come.
    pub fn pass(&mut self, outputs: Option<&mut Outputs>) -> (Document, Result<(), Error>) {
        self.passes += 1;
        self.bar.set_position(0);
        // Only a path that is tried again can show whether its fault comes and goes.
        self.supervisor.forget_failures();
        let mut document = self.job.document.clone();
        let ended = self.first_tries(&mut document, outputs).and_then(|()| self.second_tries(&mut document));
        document.complete = ended.is_ok();
        if let Err(Error::Failed(cause)) = &ended {
            document.findings.push(Finding::new(
                "cut-short",
                Severity::Fail,
                format!("the run was cut short: {cause}"),
            ));
        }
        let count =
            self.criteria.gpus.filter(|_| ended.is_ok()).and_then(|gpus| self.job.census(&document).against(gpus));
        document.findings.extend(count);
        limits::judge(&self.criteria.limits, &mut document);
        sum_up(self.job, &mut document);
        (document, ended)
    }

    fn first_tries(&mut self, document: &mut Document, mut outputs: Option<&mut Outputs>) -> Result<(), Error> {
        let job = self.job;
        job.cases.iter().try_for_each(|case| {
            self.announce(case);
            self.supervisor.run(case, &mut |row| {
                self.bar.inc(1);
                document.results.push(row);
                if let Some(outputs) = outputs.as_deref_mut().filter(|outputs| outputs.is_due()) {
                    sum_up(job, document);
                    // The last save reports a disk that is still full.
                    outputs.save(document).ok();
                }
            })
        })
    }

    /// These come last, when whatever disturbed the first has had time to pass, and every link's equals are known.
    fn second_tries(&mut self, document: &mut Document) -> Result<(), Error> {
        let missed = limits::missed(&self.criteria.limits, document);
        let mut first_row = 0;
        for case in &self.job.cases {
            let mut rows = first_row..first_row + case.rows.len();
            first_row = rows.end;
            if missed.range(rows.clone()).next().is_none() {
                continue;
            }
            self.bar.set_message(printable(&format!("{}, again", case.title())));
            self.supervisor.run(case, &mut |mut row| {
                row.details.second_try_of = rows.next();
                if row.status.is_failure() || row.details.second_try_of.is_some_and(|first| missed.contains(&first)) {
                    document.results.push(row);
                }
            })?;
        }
        Ok(())
    }

    /// Readies the screen for the run's last document, and adds the advice to that.
    pub fn close(&self, document: &mut Document) {
        self.bar.finish_and_clear();
        if self.criteria.advise && document.complete {
            document.findings.extend(advice::findings(document));
        }
    }
}
