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
use crate::logging::Verbosity;
use crate::profile::Overrides;
use crate::units;
use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;
use std::time::Duration;

const EXAMPLES_AND_EXIT_CODES: &str = "\
Examples:
  p2pbench                        # the quick profile, on every GPU
  p2pbench --output report.html   # the same, saved with charts
  p2pbench latency --help         # one command's flags

Exit codes:
  0         all that was asked for was measured and is right
  1         something is wrong: corrupt data, a stall, a lost peer,
            a missed limit or a regression
  2         bad arguments or a bad input file
  3         nothing is wrong, but something could not be measured
  130, 143  interrupted or terminated; finished results are saved";

const ENVIRONMENT: &str = "\
Environment:
  P2PBENCH_CUDA_LIBRARY  the file to load in place of libcuda
  P2PBENCH_HIP_LIBRARY   the file to load in place of libamdhip64
  P2PBENCH_CCL_LIBRARY   the NCCL or RCCL file to load
  P2PBENCH_SYSFS         the folder to read in place of /sys
  NO_COLOR               print no colours";

fn examples(lines: &[&str]) -> String {
    format!("Examples:\n  {}", lines.join("\n  "))
}

/// Measures and verifies the links between GPUs
///
/// With no command it runs the `quick` profile: a check of every link, then latency, bandwidth and a short allreduce.
/// It needs only NVIDIA's driver or AMD's ROCm. On a machine without a GPU it measures two CPU cores.
///
/// Sizes are binary (4K is 4096 bytes), rates are decimal GB/s, and times take a unit (250ms, 10s, 8h). A list has
/// commas between its items.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, max_term_width = 120)]
#[command(after_help = EXAMPLES_AND_EXIT_CODES, after_long_help = format!("{EXAMPLES_AND_EXIT_CODES}\n\n{ENVIRONMENT}"))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,

    #[command(flatten)]
    pub flags: Overrides<RunOptions>,

    #[command(flatten)]
    pub verbosity: Verbosity,
}

#[derive(Subcommand)]
pub enum Command {
    /// Latency and signal rate to a `pong` in another shell or container
    ///
    /// Either may start first. Both must see the same /dev/shm.
    #[command(after_help = examples(&[
        "p2pbench ping --device cuda:0   # and, in another shell:",
        "p2pbench pong --device cuda:1",
    ]))]
    Ping(Ping),

    /// The other side of `ping`, from which it takes the settings
    #[command(after_help = examples(&["p2pbench pong", "p2pbench pong --device hip:1 --session second"]))]
    Pong(Side),

    /// One-way latency for every ordered pair of GPUs
    #[command(after_help = examples(&["p2pbench latency --under-load", "p2pbench latency --sizes 8..4K --packet ll8,ll16"]))]
    Latency {
        #[command(flatten)]
        test: LatencyOptions,
        #[command(flatten)]
        common: Common,
    },

    /// Signals per second, each sent and awaited, for every ordered pair of GPUs
    #[command(after_help = examples(&["p2pbench signal --window 1,16 --order relaxed,acq-rel"]))]
    Signal {
        #[command(flatten)]
        test: SignalOptions,
        #[command(flatten)]
        common: Common,
    },

    /// Copy bandwidth for every pair, alone and under contention
    #[command(after_help = examples(&[
        "p2pbench bandwidth --pattern host,host-all",
        "p2pbench bandwidth --engine copy,kernel --access write,read --both-ways",
    ]))]
    Bandwidth {
        #[command(flatten)]
        test: BandwidthOptions,
        #[command(flatten)]
        common: Common,
    },

    /// Time and bandwidth of allreduce, or another collective, at each size
    ///
    /// As in nccl-tests, algbw is the size over the time, and busbw scales that to what each link carries.
    #[command(after_help = examples(&[
        "p2pbench sweep --sizes 1K..1G --algo auto,ccl",
        "p2pbench sweep -b 8 -e 128M -f 2 -g 8 --format nccl-tests",
        "p2pbench sweep --plan allreduce.json --sizes 1M --algo ccl",
        "srun -N 2 --ntasks-per-node 8 p2pbench sweep --join /shared/meet",
    ]))]
    Sweep {
        #[command(flatten)]
        test: SweepOptions,
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        join: JoinOptions,
    },

    /// Whether data arrives intact, for every ordered pair and mechanism
    #[command(after_help = examples(&["p2pbench check --devices 0,1", "p2pbench check --ccl"]))]
    #[command(mut_arg("join", |join| join.requires("ccl")))]
    Check {
        #[command(flatten)]
        test: CheckOptions,
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        join: JoinOptions,
    },

    /// Devices, links, and settings that break or slow peer access
    ///
    /// It starts no transfer; `check` tells whether the links work.
    #[command(after_help = examples(&["p2pbench topo", "sudo p2pbench topo   # only root can see whether ACS is on"]))]
    Topo(Topo),

    /// Run a profile: a list of tests, with limits that decide the verdict
    ///
    /// It also takes the flags of those tests, such as --sizes and --samples, which override what the profile says.
    #[command(after_help = examples(&[
        "p2pbench run --list",
        "p2pbench run acceptance --expect-gpus 8 --output {host}.json",
        "p2pbench run burn-in --duration 8h",
    ]))]
    Run(Run),

    /// Show a saved result, or another tool's output. Needs no GPU
    #[command(after_help = examples(&[
        "p2pbench show result.json --output result.html",
        "nvidia-smi topo -m | p2pbench show nccl.log --topology -",
    ]))]
    Show(ShowOptions),

    /// Compare two results, or each node with its fleet. Needs no GPU
    #[command(after_help = examples(&["p2pbench compare before.json after.json", "p2pbench compare results/ --expect 64"]))]
    Compare(CompareOptions),

    /// Print a script that completes commands and flags in a shell
    #[command(after_help = examples(&[
        "p2pbench completions bash > /etc/bash_completion.d/p2pbench",
        "p2pbench completions zsh > ~/.zfunc/_p2pbench",
        "p2pbench completions fish > ~/.config/fish/completions/p2pbench.fish",
    ]))]
    Completions {
        /// The shell that will read it
        shell: Shell,
    },

    /// Print the manual page
    #[command(after_help = examples(&["p2pbench man | man -l -", "p2pbench man > /usr/local/share/man/man1/p2pbench.1"]))]
    Man,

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
    /// This side's device, such as cuda:0, hip:1 or cpu:3 [default: a GPU that the other side does not use]
    #[arg(long, help_heading = "Devices")]
    pub device: Option<DeviceName>,

    /// A name that both sides give, to keep several pairs apart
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
