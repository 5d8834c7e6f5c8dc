//! Running a job from start to report.

use super::args::Common;
use super::pass::{Criteria, Runner};
use super::report::Report;
use crate::error::Error;
use crate::group::session::PeerSession;
use crate::group::{Folders, RunDirs, launcher};
use crate::interrupt;
use crate::job::{DeviceName, Job, Request, Selection};
use crate::machine::Machine;
use crate::model::Verdict;
use std::time::Duration;

/// Starts its own ranks on this machine.
pub fn run(common: &Common, requests: &[&dyn Request]) -> Result<Verdict, Error> {
    interrupt::catch();
    let mut report = Report::open(&common.report)?;
    let job = plan(common, requests)?;
    let dirs = RunDirs::private(common.processes.rendezvous.as_deref())?;
    execute(&job, &dirs.folders, None, common.processes.timeout, &mut report)
}

pub fn plan(common: &Common, requests: &[&dyn Request]) -> Result<Job, Error> {
    launcher::refuse_shared_node()?;
    let machine = Machine::discover(&DeviceName::vendors(&common.devices.devices), common.processes.timeout)?;
    Job::new(&Selection::new(&machine, &common.devices)?, requests)
}

pub fn execute(
    job: &Job,
    folders: &Folders,
    session: Option<&PeerSession>,
    timeout: Duration,
    report: &mut Report,
) -> Result<Verdict, Error> {
    let criteria = Criteria::default();
    let ended = Runner::new(job, folders, session, timeout, &criteria).and_then(|mut runner| once(&mut runner, report));
    ended.inspect_err(|error| session.iter().for_each(|session| session.abandon(error)))
}

/// Whatever ends the run, the finished results are saved and shown.
pub fn once(runner: &mut Runner, report: &mut Report) -> Result<Verdict, Error> {
    report.outputs.save(&runner.blank()).map_err(Error::Usage)?;
    let (mut document, ended) = runner.pass(Some(&mut report.outputs));
    runner.close(&mut document);
    let reported = report.finish(&document);
    ended.and(reported).map(|()| document.verdict)
}
