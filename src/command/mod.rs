//! What each command does, beside its flags.

pub mod cluster;
pub mod compare;
mod fleet_files;
pub mod join;
pub mod perf;
pub mod ping_pong;
pub mod profile;
pub mod show;
pub mod test;
pub mod topo;

use crate::error::Error;
use crate::group::{RunDirs, launcher};
use crate::judge::allowances::Allowances;
use crate::machine::Machine;
use crate::model::Verdict;
use crate::run::{Criteria, Job, Report, ReportOptions, Runner, Workload, joined};
use crate::select::{DeviceName, DeviceOptions, Selection};
use crate::units;
use clap::Args;
use join::{JoinOptions, JoinedRank};
use std::path::{Path, PathBuf};
use std::time::Duration;

const SHORTEST_TIMEOUT: Duration = Duration::from_millis(100);

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = units::parse_duration(text)?;
    if timeout < SHORTEST_TIMEOUT {
        Err(format!("it must be at least {}", units::duration(SHORTEST_TIMEOUT)))
    } else {
        Ok(timeout)
    }
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Processes")]
pub struct ProcessOptions {
    /// How long any wait may last; starting a runtime or library gets six times as long
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = parse_timeout)]
    pub timeout: Duration,

    /// The folder in which the processes find each other [default: /dev/shm]
    #[arg(long, value_name = "DIR")]
    pub rendezvous: Option<PathBuf>,
}

/// The flags of every command that starts its own ranks.
#[derive(Args, Clone)]
pub struct CommonOptions {
    #[command(flatten)]
    pub devices: DeviceOptions,
    #[command(flatten)]
    pub report: ReportOptions,
    #[command(flatten)]
    pub processes: ProcessOptions,
    #[command(flatten)]
    pub allowances: Allowances,
}

impl CommonOptions {
    /// Every job of a test or a profile is made here.
    fn job(&self, selection: &Selection, workload: Workload) -> Result<Job, Error> {
        perf::Split::refuse_for(&workload.cases)?;
        Ok(Job::new(selection, workload, &self.allowances))
    }

    /// Calls `make_job` with the devices of this machine alone.
    fn plan_here(&self, make_job: impl FnOnce(&Selection) -> Result<Job, Error>) -> Result<Job, Error> {
        launcher::refuse_shared_node()?;
        let machine = Machine::discover(&DeviceName::vendors(&self.devices.devices), self.processes.timeout)?;
        make_job(&Selection::new(&machine, &self.devices)?)
    }

    /// Makes the job and calls `run`: on this machine alone, or with `--join` as one rank of a launcher's job. `inputs`
    /// are the files that no output may replace.
    fn run_job<'a>(
        &self,
        join: Option<&JoinOptions>,
        inputs: impl IntoIterator<Item = &'a Path>,
        criteria: &Criteria,
        make_job: impl FnOnce(&Selection) -> Result<Job, Error>,
        run: impl FnOnce(&mut Runner, &mut Report) -> Result<Verdict, Error>,
    ) -> Result<Verdict, Error> {
        let Self { devices, report, processes: ProcessOptions { timeout, rendezvous }, .. } = self;
        let timeout = *timeout;
        if let Some(JoinOptions { join: Some(target), wait }) = join {
            return JoinedRank { target, wait: *wait, timeout, devices, report }.run(
                inputs,
                |session, member, report| {
                    let job = joined::job(session, member, devices, make_job)?;
                    Runner::in_session(&job, session, timeout, criteria, report?, run)
                },
            );
        }
        Report::open(report, inputs)?.guard(|report| {
            let job = self.plan_here(make_job)?;
            let dirs = RunDirs::private(rendezvous.as_deref())?;
            run(&mut Runner::new(&job, &dirs.workspace, None, timeout, criteria, &mut report.claims)?, report)
        })
    }
}
