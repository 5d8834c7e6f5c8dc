//! One pass through a job's cases.

mod multicast;
mod reruns;
mod retries;

use super::workers::Supervisor;
use super::{Claims, Job, Outputs, Report, task_files};
use crate::error::{Error, Outcome};
use crate::group::session::PeerSession;
use crate::group::{self, Workspace};
use crate::judge::limits::{self, Limit};
use crate::judge::{advice, health, verdict};
use crate::logging;
use crate::machine::monitor::Monitor;
use crate::model::{Document, Endpoint, Facts, Finding, Health, Route, Row, Severity, Test, Variables, Verdict};
use crate::select::MAX_LOCAL_RANKS;
use crate::suite::Case;
use crate::text::printable;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::HashSet;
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
    session: Option<&'a PeerSession>,
    monitor: Monitor,
    timeout: Duration,
    bar: ProgressBar,
    passes: u64,
    /// The environment variables that reruns showed the workers to need.
    variables: Variables,
    /// What reruns and multicast cases have shown. A finding here keeps them from being repeated in later passes.
    rerun_findings: Vec<Finding>,
    /// The rows of reruns in which data was wrong, until they join the results.
    corrupt_rerun_rows: Vec<Row>,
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

/// Allows for a few files for each rank in the supervisor, and for the dozens that a GPU's driver opens in each
/// worker, which inherits the limit.
fn raise_file_limit(job: &Job) -> Result<(), Error> {
    let ranks = job.cases.iter().map(|case| case.slots.len() as u64).max().unwrap_or(0);
    let needed = if job.document.gpus().is_empty() { 32 } else { 128 } + 4 * ranks.min(MAX_LOCAL_RANKS);
    group::raise_file_limit(needed)
}

impl<'a> Runner<'a> {
    pub fn new(
        job: &'a Job,
        workspace: &'a Workspace,
        session: Option<&'a PeerSession>,
        timeout: Duration,
        criteria: &'a Criteria,
        claims: &mut Claims,
    ) -> Result<Self, Error> {
        raise_file_limit(job)?;
        task_files::begin(&job.cases, session.map(|session| session.group.rank()), claims)?;
        let supervisor = Supervisor::new(&job.cases, workspace, session, timeout, job.flag_memory);
        let slots = job.cases.iter().flat_map(|case| &case.slots);
        let own_rank = session.map(|session| session.group.rank());
        let own = slots.filter(|slot| Some(slot.number) == own_rank).map(|slot| slot.device.endpoint());
        let own: HashSet<_> = own.collect();
        let is_here = |gpu: &Endpoint| session.is_none() || own.contains(gpu);
        Ok(Self {
            job,
            criteria,
            supervisor,
            session,
            monitor: Monitor::start(&job.document, is_here),
            timeout,
            bar: progress_bar(job),
            passes: 0,
            variables: Variables::new(),
            rerun_findings: Vec::new(),
            corrupt_rerun_rows: Vec::new(),
        })
    }

    /// Calls `run` as one process of a session, and tells the others if it cannot go on.
    pub fn in_session(
        job: &'a Job,
        session: &'a PeerSession,
        timeout: Duration,
        criteria: &'a Criteria,
        report: &mut Report,
        run: impl FnOnce(&mut Self, &mut Report) -> Result<Verdict, Error>,
    ) -> Result<Verdict, Error> {
        let runner = Self::new(job, &session.workspace, Some(session), timeout, criteria, &mut report.claims);
        runner.and_then(|mut runner| run(&mut runner, report)).inspect_err(|error| session.abandon(error))
    }

    /// True also for a process that is in no session.
    pub(super) fn is_rank_0(&self) -> bool {
        self.session.is_none_or(|session| session.group.rank() == 0)
    }

    /// Rank 0's value, on every process of a session.
    pub(super) fn broadcast<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<T, Error> {
        match self.session {
            Some(session) => session.decide_among_living(&(), |_| Ok(own)),
            None => Ok(own),
        }
    }

    /// Runs one pass. The finished results are saved and shown, whatever ends it.
    pub fn run_once(&mut self, report: &mut Report) -> Result<Verdict, Error> {
        report.outputs.save(&self.empty_document()).map_err(Error::Usage)?;
        let (mut document, ended) = self.pass(Some(&mut report.outputs));
        let ended = self.finish(&mut document).and(ended);
        let reported = report.finish(&document);
        ended.and(reported).map(|()| document.verdict)
    }

    /// The document before any result. It is saved first, so that an earlier run's file cannot outlive a crash.
    pub(super) fn empty_document(&self) -> Document {
        let mut document = self.job.document.clone();
        self.job.judge(&mut document);
        document
    }

    /// A notice on stderr, above the progress bar.
    pub(super) fn notify(&self, line: &str) {
        if self.is_rank_0() {
            self.bar.suspend(|| log::info!("{line}"));
        }
    }

    /// Shows each pair on the screen or in the log before its first use, since a broken link can freeze the machine.
    fn announce(&self, case: &Case) {
        self.bar.set_message(printable(&case.title()));
        let is_first_use = case.task.probes_path() && case.template.route == Some(Route::Peer) && self.passes == 1;
        let is_ours = self.session.is_none_or(|session| session.group.rank() == case.slots[0].number);
        if is_first_use && is_ours && case.refusal.is_none() {
            if self.bar.is_hidden() { log::info!("{}", case.title()) } else { self.bar.force_draw() }
        }
    }

    /// Runs every case and judges the results, saving them to `outputs` as they come. Gives the finished results even
    /// if an error ends the pass.
    pub(super) fn pass(&mut self, outputs: Option<&mut Outputs>) -> (Document, Result<(), Error>) {
        self.passes += 1;
        self.bar.set_position(0);
        // Every pass tries every path again, to show whether a fault comes and goes.
        self.supervisor.forget_failures();
        let mut document = self.job.document.clone();
        let ended = self.measure(&mut document, outputs);
        document.results.append(&mut self.corrupt_rerun_rows);
        document.findings.extend(self.rerun_findings.iter().cloned());
        multicast::drop_explained_failure(&mut document);
        document.host.environment.extend(self.variables.clone());
        health::add_findings(&mut document);
        document.complete = ended.is_ok();
        if let Err(Error::Failed(reason)) = &ended {
            document.findings.push(Finding::new(Severity::Fail, Facts::CutShort { reason: reason.clone() }));
        }
        if let Some(expected) = self.criteria.gpus.filter(|_| ended.is_ok()) {
            document.findings.extend(limits::judge_gpu_count(expected, self.job.gpus.installed, &document));
        }
        limits::judge(&self.criteria.limits, &mut document);
        self.job.judge(&mut document);
        log::debug!("pass {}: {}: {}", self.passes, document.verdict, document.summary);
        (document, ended)
    }

    fn measure(&mut self, document: &mut Document, outputs: Option<&mut Outputs>) -> Result<(), Error> {
        let rows_by_case = self.first_tries(document, outputs)?;
        document.health = self.read_health()?;
        let first_tries = document.results.len();
        self.second_tries(document, rows_by_case)?;
        if document.results.len() > first_tries {
            document.health.iter_mut().zip(self.read_health()?).for_each(|(health, later)| health.extend(later));
        }
        self.find_remedy(document)?;
        self.loss().map_or(Ok(()), Err)
    }

    /// The first lost rank, as an error. The run went on without it, but does not count as finished.
    fn loss(&self) -> Option<Error> {
        let (rank, fault) = self.supervisor.first_loss()?;
        let slot = self.job.cases.iter().flat_map(|case| &case.slots).find(|slot| slot.number == rank);
        let device = slot.map(|slot| slot.device.endpoint().to_string());
        Some(device.iter().fold(fault.clone(), |fault, device| fault.during(device)).into())
    }

    /// Reads the counters. In a session each process reads its own GPU's, and all get every reading.
    fn read_health(&mut self) -> Result<Vec<Health>, Error> {
        let own = self.monitor.read(self.timeout);
        let each_once = |all: Vec<Outcome<Vec<Health>>>| {
            Ok(all.into_iter().flatten().flatten().unique_by(|gpu| gpu.device.clone()).collect())
        };
        match self.session {
            Some(session) => session.decide_among_living(&own, each_once),
            None => Ok(own),
        }
    }

    /// Runs the cases of one round, and watches the GPUs of those that load their links meanwhile.
    fn run_round(&mut self, cases: &[&Case], deliver: &mut dyn FnMut(usize, Row)) -> Result<(), Error> {
        let loading = cases.iter().filter(|case| case.keys().first().is_some_and(|key| key.test() == Test::Bandwidth));
        self.monitor.watch_load_on(loading.flat_map(|case| case.template.ranks.clone()).collect());
        let ended = self.run_with_multicast(cases, deliver);
        self.monitor.watch_load_on(Vec::new());
        ended
    }

    fn rows_of(&mut self, case: &Case) -> Result<Vec<Row>, Error> {
        let mut rows = Vec::new();
        self.run_round(&[case], &mut |_, row| rows.push(row)).map(|()| rows)
    }

    /// Runs each case once. Gives the indices of each case's rows among the results.
    fn first_tries(
        &mut self,
        document: &mut Document,
        mut outputs: Option<&mut Outputs>,
    ) -> Result<Vec<Range<usize>>, Error> {
        let job = self.job;
        let bar = self.bar.clone();
        let mut rows_by_case = vec![0..0; job.cases.len()];
        for round in &job.rounds {
            let cases = job.cases[round.clone()].iter().collect_vec();
            cases.iter().for_each(|case| self.announce(case));
            self.run_round(&cases, &mut |at, row| {
                bar.inc(1);
                // A case's rows come one after another.
                let rows: &mut Range<usize> = &mut rows_by_case[round.start + at];
                *rows = document.results.len() - rows.len()..document.results.len() + 1;
                document.results.push(row);
                if let Some(outputs) = outputs.as_deref_mut().filter(|outputs| outputs.is_due()) {
                    job.judge(document);
                    // An error is ignored here: the last save reports it if it lasts.
                    outputs.save(document).ok();
                }
            })?;
            let rows = &mut rows_by_case[round.start];
            if let Some(other) = self.with_other_ipc_mode(cases[0], &document.results[rows.clone()])? {
                document.results.splice(rows.start.., other);
                rows.end = document.results.len();
            }
        }
        Ok(rows_by_case)
    }

    /// Judges a document again, after findings were added to it.
    pub(super) fn conclude(&self, document: &mut Document) {
        self.job.allowances.apply(document);
        verdict::conclude(document);
    }

    /// Adds the advice to the run's last document, and clears the progress bar.
    pub(super) fn finish(&mut self, document: &mut Document) -> Result<(), Error> {
        let mut ended = Ok(());
        if self.criteria.advise && document.complete {
            document.findings.extend(advice::findings(document));
            ended = self.time_library(document).map(|finding| document.findings.extend(finding));
            document.results.append(&mut self.corrupt_rerun_rows);
            self.conclude(document);
        }
        self.bar.finish_and_clear();
        ended
    }
}
