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
use crate::group::launcher;
use crate::judge::allowances::Allowances;
use crate::machine::Machine;
use crate::run::{Job, ReportOptions};
use crate::select::{DeviceName, DeviceOptions, Selection};
use crate::units;
use clap::Args;
use std::path::PathBuf;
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
    /// A job on this machine alone.
    fn plan(&self, job: impl FnOnce(&Selection) -> Result<Job, Error>) -> Result<Job, Error> {
        launcher::refuse_shared_node()?;
        let machine = Machine::discover(&DeviceName::vendors(&self.devices.devices), self.processes.timeout)?;
        job(&Selection::new(&machine, &self.devices)?)
    }
}
