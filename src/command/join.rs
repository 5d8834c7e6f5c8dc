//! `--join`: being one rank of a job that a launcher started.

use super::CommonOptions;
use crate::error::Error;
use crate::group::JoinTarget;
use crate::group::launcher::Launched;
use crate::group::session::{JoinSpec, PeerSession};
use crate::model::Verdict;
use crate::run::joined::{self, Member};
use crate::run::{Report, Runner, Workload};
use crate::select::Selection;
use crate::units;
use clap::Args;
use std::path::Path;
use std::time::Duration;

#[derive(Args, Clone)]
#[command(next_help_heading = "Processes")]
pub struct JoinOptions {
    /// Be one rank of a job that srun, mpirun or torchrun started, which meets where the launcher says, or in DIR
    #[arg(long, value_name = "DIR", num_args = 0..=1, default_missing_value = JoinTarget::PLAIN, conflicts_with_all = ["ranks", "rendezvous"])]
    pub join: Option<JoinTarget>,

    /// With --join, how long to wait for the other ranks
    #[arg(long, default_value = "120s", value_name = "TIME", value_parser = units::parse_duration, requires = "join")]
    pub wait: Duration,
}

pub fn run(
    common: &CommonOptions,
    input: Option<&Path>,
    target: &JoinTarget,
    wait: Duration,
    plan: impl FnOnce(&Selection) -> Result<Workload, Error>,
) -> Result<Verdict, Error> {
    let launched = Launched::detect()?.filter(|launched| launched.ranks > 1);
    let launched =
        launched.ok_or(Error::Usage("--join needs at least two ranks from srun, mpirun or torchrun".into()))?;
    if common.devices.gpus.is_some_and(|gpus| gpus > 1) {
        return Err(Error::Usage("with --join each task drives one GPU; start one task for each, without -g".into()));
    }
    let spec = JoinSpec::for_job(&launched, target, wait, common.processes.timeout)?;
    let report = if launched.rank == 0 { Report::open(&common.report, input) } else { Report::silent(input) };
    match report {
        Ok(report) => report.around(|report| take_part(common, &launched, &spec, Ok(report), plan)),
        Err(error) => take_part(common, &launched, &spec, Err(error), plan),
    }
}

/// A rank that cannot go on still joins, so that every rank can report its error.
fn take_part(
    common: &CommonOptions,
    launched: &Launched,
    spec: &JoinSpec,
    report: Result<&mut Report, Error>,
    plan: impl FnOnce(&Selection) -> Result<Workload, Error>,
) -> Result<Verdict, Error> {
    let timeout = common.processes.timeout;
    let member = report
        .as_ref()
        .map_err(Clone::clone)
        .and_then(|_| Member::new(common.discover()?, &common.devices, launched.local_rank));
    let session = PeerSession::join(spec, &|_| {})?;
    let job = session.decide(&member, |members| {
        let named =
            |(rank, member): (usize, Result<_, Error>)| member.map_err(|error| error.about(session.group.name(rank)));
        let members = members.into_iter().enumerate().map(named).collect::<Result<Vec<_>, _>>()?;
        joined::job(&members, &session.nodes, &session.hosts, &common.devices, &common.allowances, plan)
    });
    let ended = job.and_then(|job| Runner::run_in_session(&job, &session, timeout, report?));
    session.leave();
    ended
}
