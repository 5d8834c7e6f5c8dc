//! `cluster`: which node or NIC of a job is at fault.

use super::join::{JoinOptions, JoinedRank};
use super::{compare, parse_timeout};
use crate::error::Error;
use crate::group::JoinTarget;
use crate::interrupt;
use crate::judge::allowances::Allowances;
use crate::model::Verdict;
use crate::run::ReportOptions;
use crate::run::cluster::{self, Settings};
use crate::select::{DeviceName, DeviceOptions};
use crate::suite::options::SampleOptions;
use crate::units::{self, KIB};
use clap::Args;
use clap::builder::Resettable::Reset;
use std::time::Duration;

fn parse_size(text: &str) -> Result<u64, String> {
    let size = units::parse_size(text)?;
    if size > 0 && size.is_multiple_of(KIB) { Ok(size) } else { Err("it must be a multiple of 1K".into()) }
}

// It is always part of a job, so `--join` only says where that meets.
#[derive(Args)]
#[command(mut_arg("join", |join| join.conflicts_with(Reset).default_value(JoinTarget::PLAIN)))]
#[command(mut_arg("wait", |wait| wait.requires(Reset)))]
pub struct ClusterOptions {
    /// Try every pair of nodes, in as many rounds as there are nodes
    #[arg(long)]
    all_pairs: bool,

    /// The size of each allreduce
    #[arg(long, default_value = "512M", value_parser = parse_size)]
    size: u64,

    /// How far below its equals a trial may be
    #[arg(long, default_value = "20%", value_name = "PERCENT", value_parser = compare::parse_tolerance)]
    tolerance: f64,

    #[command(flatten)]
    sampling: SampleOptions,

    /// The GPUs that the tasks of a node take in turn [default: all visible GPUs]
    #[arg(long, value_delimiter = ',', value_name = "LIST", help_heading = "Devices")]
    devices: Vec<DeviceName>,

    #[command(flatten)]
    report: ReportOptions,

    /// How long any wait may last; starting the library gets six times as long
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = parse_timeout, help_heading = "Processes")]
    timeout: Duration,

    #[command(flatten)]
    join: JoinOptions,
    #[command(flatten)]
    allowances: Allowances,
}

pub fn run(options: &ClusterOptions) -> Result<Verdict, Error> {
    interrupt::catch();
    let ClusterOptions { all_pairs, size, tolerance, timeout, .. } = *options;
    let allowances = options.allowances.clone();
    let settings = Settings { size, samples: options.sampling.samples, tolerance, all_pairs, allowances, timeout };
    let devices = DeviceOptions { devices: options.devices.clone(), ..DeviceOptions::default() };
    let target = options.join.join.as_ref().expect("it has a default");
    let rank = JoinedRank { target, wait: options.join.wait, timeout, devices: &devices, report: &options.report };
    rank.run([], |session, member, report| cluster::run(session, member, &settings, report))
}
