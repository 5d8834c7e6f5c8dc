//! `--join`: being one rank of a job that a launcher started.

use crate::error::Error;
use crate::group::launcher::Launched;
use crate::group::session::PeerSession;
use crate::group::{JoinSpec, JoinTarget};
use crate::machine::Machine;
use crate::model::Verdict;
use crate::run::joined::Member;
use crate::run::{Report, ReportOptions};
use crate::select::{DeviceName, DeviceOptions};
use crate::units;
use clap::Args;
use std::path::Path;
use std::time::Duration;

#[derive(Args, Clone)]
#[command(next_help_heading = "Processes")]
pub struct JoinOptions {
    /// Be one rank of a launcher's job, which meets where the launcher says, at HOST:PORT, or in a shared DIR
    #[arg(long, value_name = "HOST:PORT|DIR", num_args = 0..=1, default_missing_value = JoinTarget::PLAIN)]
    #[arg(conflicts_with_all = ["ranks", "rendezvous"])]
    pub join: Option<JoinTarget>,

    /// With --join, how long to wait for the other ranks
    #[arg(long, default_value = "120s", value_name = "TIME", value_parser = units::parse_duration, requires = "join")]
    pub wait: Duration,
}

/// This process, as one rank of a launcher's job.
pub struct JoinedRank<'a> {
    pub target: &'a JoinTarget,
    pub wait: Duration,
    pub timeout: Duration,
    pub devices: &'a DeviceOptions,
    pub report: &'a ReportOptions,
}

impl JoinedRank<'_> {
    /// Meets the other ranks, and calls `work`. A rank that has no device or cannot report still joins, so that every
    /// rank learns of its error.
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = &'a Path>,
        work: impl FnOnce(&PeerSession, &Result<Member, Error>, Result<&mut Report, Error>) -> Result<Verdict, Error>,
    ) -> Result<Verdict, Error> {
        let launched = Launched::in_job()?;
        if self.devices.gpus.is_some_and(|gpus| gpus > 1) {
            let problem = "with --join each task drives one GPU; start one task for each, without -g";
            return Err(Error::Usage(problem.into()));
        }
        let spec = JoinSpec::for_job(&launched, self.target, self.wait, self.timeout)?;
        let join = |report: Result<&mut Report, Error>| {
            let machine = || Machine::discover(&DeviceName::vendors(&self.devices.devices), self.timeout);
            let is_ready = report.as_ref().map_err(Clone::clone);
            let member = is_ready.and_then(|_| Member::new(machine()?, self.devices, launched.local_rank));
            let session = PeerSession::join(&spec, &|_| {})?;
            let ended = work(&session, &member, report);
            session.leave();
            ended
        };
        match if launched.rank == 0 { Report::open(self.report, inputs) } else { Report::silent(inputs) } {
            Ok(report) => report.guard(|report| join(Ok(report))),
            Err(error) => join(Err(error)),
        }
    }
}
