//! `--join`: being one rank of a job that a launcher started.

use super::args::Common;
use super::measure::{self, execute};
use super::report::Report;
use crate::error::Error;
use crate::group::launcher::Launched;
use crate::group::session::{JoinSpec, PeerSession};
use crate::job::joined::{self, Member};
use crate::job::{DeviceName, Request};
use crate::machine::Machine;
use crate::model::Verdict;
use crate::{interrupt, units};
use clap::Args;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Args, Clone)]
#[command(next_help_heading = "Processes")]
pub struct JoinOptions {
    /// Be one rank of a job that srun, mpirun or torchrun started; all its nodes must share DIR
    #[arg(long, value_name = "DIR", conflicts_with_all = ["ranks", "rendezvous"])]
    pub join: Option<PathBuf>,

    /// With --join, how long to wait for the other ranks
    #[arg(long, default_value = "120s", value_name = "TIME", value_parser = units::parse_duration, requires = "join")]
    pub wait: Duration,
}

/// As one rank of many with `--join`, and otherwise on this machine alone.
pub fn run(common: &Common, join: &JoinOptions, requests: &[&dyn Request]) -> Result<Verdict, Error> {
    match &join.join {
        Some(folder) => take_part(common, folder, join.wait, requests),
        None => measure::run(common, requests),
    }
}

fn take_part(common: &Common, folder: &Path, wait: Duration, requests: &[&dyn Request]) -> Result<Verdict, Error> {
    interrupt::catch();
    let place = Launched::detect()?.filter(|place| place.ranks > 1);
    let place = place.ok_or(Error::Usage("--join needs at least two ranks from srun, mpirun or torchrun".into()))?;
    if common.devices.gpus.is_some_and(|gpus| gpus > 1) {
        return Err(Error::Usage("with --join each task drives one GPU; start one task for each, without -g".into()));
    }
    let timeout = common.processes.timeout;
    // A rank that cannot go on still comes to the meeting, so that all can say why.
    let report = if place.rank == 0 { Report::open(&common.report) } else { Report::silent() };
    let member = report.as_ref().map_err(Clone::clone).and_then(|_| {
        let machine = Machine::discover(&DeviceName::vendors(&common.devices.devices), timeout)?;
        Member::new(machine, &common.devices, place.local_rank)
    });
    let roles = (0..place.ranks).map(|rank| format!("rank {rank}")).collect();
    let spec =
        JoinSpec { parent: Some(folder), name: "job", rank: place.rank, roles, may_span_hosts: true, wait, timeout };
    let session = PeerSession::join(&spec, &|_| {})?;
    let job = session.decide(&member, |members| {
        let named =
            |(rank, member): (usize, Result<_, Error>)| member.map_err(|error| error.about(session.group.name(rank)));
        let members = members.into_iter().enumerate().map(named).collect::<Result<Vec<_>, _>>()?;
        joined::job(&members, &session.nodes, &session.hosts, &common.devices, requests)
    });
    let ended = job.and_then(|job| execute(&job, &session.dirs.folders, Some(&session), timeout, &mut report?));
    session.leave();
    ended
}
