//! The commands and their flags.

use super::compare::CompareOptions;
use super::join::JoinOptions;
use super::report::ReportOptions;
use super::run::{Run, RunOptions};
use super::show::ShowOptions;
use super::topo::Topo;
use crate::backend::Vendor;
use crate::job::DeviceName;
use crate::job::bandwidth::BandwidthOptions;
use crate::job::check::CheckOptions;
use crate::job::latency::{LatencyOptions, MessageOptions};
use crate::job::options::{DeviceOptions, FlagOptions, PathOptions, ProcessOptions};
use crate::job::signal::{SignalOptions, WindowOptions};
use crate::job::sweep::SweepOptions;
use crate::profile::Overrides;
use crate::units;
use clap::{Args, Parser, Subcommand};
use std::time::Duration;

const EXIT_CODES: &str = "\
Exit codes:
  0  all that was asked for was measured and is right
  1  something is wrong: corrupt data, a stall, a lost peer, a missed limit or a regression
  2  bad arguments or a bad input file
  3  nothing is wrong, but something that was asked for could not be measured";

/// Measures and verifies the links between GPUs. With no command, it runs the `quick` profile.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, max_term_width = 120, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,

    #[command(flatten)]
    pub flags: Overrides<RunOptions>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Latency and signal rate to a `pong` in another shell or container
    #[command(after_help = "Example:\n  p2pbench ping --device cuda:0")]
    Ping(Ping),

    /// The other side of `ping`, which decides the settings
    #[command(after_help = "Example:\n  p2pbench pong --device cuda:1")]
    Pong(Side),

    /// One-way latency for every ordered pair
    #[command(after_help = "Example:\n  p2pbench latency --sizes 8..4K --packet ll8,ll16")]
    Latency {
        #[command(flatten)]
        test: LatencyOptions,
        #[command(flatten)]
        common: Common,
    },

    /// Signal/wait throughput for every ordered pair
    #[command(after_help = "Example:\n  p2pbench signal --window 1,16 --order relaxed,acq-rel")]
    Signal {
        #[command(flatten)]
        test: SignalOptions,
        #[command(flatten)]
        common: Common,
    },

    /// Copy bandwidth for every pair, alone and under contention
    #[command(after_help = "Example:\n  p2pbench bandwidth --engine copy,kernel --access write,read --both-ways")]
    Bandwidth {
        #[command(flatten)]
        test: BandwidthOptions,
        #[command(flatten)]
        common: Common,
    },

    /// A collective at each size: time, algbw and busbw
    #[command(after_help = "Example:\n  p2pbench sweep --sizes 1K..1G --algo auto,ccl")]
    Sweep {
        #[command(flatten)]
        test: SweepOptions,
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        join: JoinOptions,
    },

    /// A profile: a list of tests with limits. Any flag of its tests overrides it
    #[command(
        after_help = "Examples:\n  p2pbench run acceptance --expect-gpus 8 --output {host}.json\n  p2pbench run burn-in --duration 8h"
    )]
    Run(Run),

    /// A saved result, or another tool's output, shown again. Needs no GPU
    #[command(after_help = "Example:\n  nvidia-smi topo -m | p2pbench show nccl.log --topology -")]
    Show(ShowOptions),

    /// One result against another, or each node against its fleet. Needs no GPU
    #[command(
        after_help = "Examples:\n  p2pbench compare before.json after.json\n  p2pbench compare results/ --expect 64"
    )]
    Compare(CompareOptions),

    /// Whether data arrives intact, for every ordered pair and mechanism
    #[command(after_help = "Example:\n  p2pbench check --devices 0,1", mut_arg("join", |join| join.requires("ccl")))]
    Check {
        #[command(flatten)]
        test: CheckOptions,
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        join: JoinOptions,
    },

    /// Devices, link classes, and settings that break or slow peer access. Starts no transfer
    #[command(after_help = "Example:\n  sudo p2pbench topo")]
    Topo(Topo),

    #[command(hide = true)]
    Worker,

    #[command(hide = true)]
    Probe { vendor: Vendor },
}

/// For the commands that start their own ranks.
#[derive(Args, Clone)]
pub struct Common {
    #[command(flatten)]
    pub devices: DeviceOptions,
    #[command(flatten)]
    pub report: ReportOptions,
    #[command(flatten)]
    pub processes: ProcessOptions,
}

#[derive(Args)]
pub struct Ping {
    #[command(flatten)]
    pub flags: FlagOptions,
    #[command(flatten)]
    pub message: MessageOptions,
    #[command(flatten)]
    pub flow: WindowOptions,
    #[command(flatten)]
    pub side: Side,
    #[command(flatten)]
    pub path: PathOptions,
}

fn parse_session(text: &str) -> Result<String, String> {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if is_plain && (1..=100).contains(&text.len()) {
        Ok(text.into())
    } else {
        Err("use up to 100 letters, digits, '-', '_' and '.'".into())
    }
}

#[derive(Args)]
pub struct Side {
    /// Such as cuda:0, hip:1 or cpu:3 [default: a GPU that the other side does not use]
    #[arg(long, help_heading = "Devices")]
    pub device: Option<DeviceName>,

    /// Keeps several pairs apart
    #[arg(long, default_value = "default", value_name = "NAME", value_parser = parse_session, help_heading = "Processes")]
    pub session: String,

    /// How long to wait for the other side
    #[arg(long, default_value = "120s", value_name = "TIME", value_parser = units::parse_duration, help_heading = "Processes")]
    pub wait: Duration,

    #[command(flatten)]
    pub report: ReportOptions,
    #[command(flatten)]
    pub processes: ProcessOptions,
}
