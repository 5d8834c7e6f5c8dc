//! Running a job from start to report.

use super::args::Common;
use super::pass::{Demands, Runner};
use super::report::Report;
use crate::error::Error;
use crate::group::company::Company;
use crate::group::{Folders, Venue, launcher};
use crate::interrupt;
use crate::job::{DeviceName, Job, Request, Selection};
use crate::machine::Machine;
use crate::record::Verdict;
use std::time::Duration;

/// Starts its own ranks on this machine.
pub fn run(common: &Common, requests: &[&dyn Request]) -> Result<Verdict, Error> {
    interrupt::catch();
    let mut report = Report::open(&common.report)?;
    let job = plan(common, requests)?;
    let venue = Venue::private(common.processes.rendezvous.as_deref())?;
    execute(&job, &venue.folders, None, common.processes.timeout, &mut report)
}

pub fn plan(common: &Common, requests: &[&dyn Request]) -> Result<Job, Error> {
    launcher::refuse_shared_node()?;
    let machine = Machine::discover(&DeviceName::vendors(&common.devices.devices), common.processes.timeout)?;
    Job::new(&Selection::new(&machine, &common.devices)?, requests)
}

pub fn execute(
    job: &Job,
    folders: &Folders,
    company: Option<&Company>,
    timeout: Duration,
    report: &mut Report,
) -> Result<Verdict, Error> {
    let demands = Demands::default();
    let ended = Runner::new(job, folders, company, timeout, &demands).and_then(|mut runner| once(&mut runner, report));
    ended.inspect_err(|error| company.iter().for_each(|company| company.abandon(error)))
}

/// Whatever ends the run, the finished results are saved and shown.
pub fn once(runner: &mut Runner, report: &mut Report) -> Result<Verdict, Error> {
    report.outputs.save(&runner.blank()).map_err(Error::Usage)?;
    let (mut document, ended) = runner.pass(Some(&mut report.outputs));
    runner.close(&mut document);
    let reported = report.finish(&document);
    ended.and(reported).map(|()| document.verdict)
}
