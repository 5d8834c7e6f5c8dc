//! The commands and their flags.

use crate::command::cluster::ClusterOptions;
use crate::command::compare::CompareOptions;
use crate::command::ping_pong::{PingOptions, SideOptions};
use crate::command::profile::{RunCommand, RunOptions};
use crate::command::show::ShowOptions;
use crate::command::test::TestRun;
use crate::command::topo::TopoOptions;
use crate::logging::Verbosity;
use crate::model::Vendor;
use crate::profile::Overrides;
use clap::{Parser, Subcommand};
use clap_complete::Shell;

const EXAMPLES_AND_EXIT_CODES: &str = "\
Examples:
  p2pbench                        # the quick profile, on every GPU
  p2pbench --output report.html   # the same, saved with charts
  p2pbench latency --help         # one command's flags

Exit codes:
  0         all that was asked for was measured and is right
  1         something is wrong: corrupt data, a stall, a lost peer,
            a slow link, a missed limit or a regression
  2         bad arguments or a bad input file
  3         nothing is wrong, but something could not be measured
  130, 143  interrupted or terminated; finished results are saved";

const ENVIRONMENT: &str = "\
Environment:
  P2PBENCH_CUDA_LIBRARY  the file to load in place of libcuda
  P2PBENCH_HIP_LIBRARY   the file to load in place of libamdhip64
  P2PBENCH_CCL_LIBRARY   the NCCL or RCCL file to load
  P2PBENCH_JOIN          where plain --join meets: HOST:PORT, or a directory
  P2PBENCH_TOKEN         the secret that the ranks of a job over TCP share
  P2PBENCH_SYSFS         the folder to read in place of /sys
  NO_COLOR               print no colours";

pub fn examples(lines: &[&str]) -> String {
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
#[command(version, override_usage = "p2pbench [OPTIONS]\n       p2pbench <COMMAND>", max_term_width = 120)]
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
    Ping(PingOptions),

    /// The other side of `ping`, from which it takes the settings
    #[command(after_help = examples(&["p2pbench pong", "p2pbench pong --device hip:1 --session second"]))]
    Pong(SideOptions),

    #[command(flatten)]
    Test(TestRun),

    /// Devices, links, and settings that break or slow peer access
    ///
    /// It starts no transfer; `check` tells whether the links work.
    #[command(after_help = examples(&["p2pbench topo", "sudo p2pbench topo   # only root can see whether ACS is on"]))]
    Topo(TopoOptions),

    /// Run a profile: a list of tests, with limits that decide the verdict
    ///
    /// It also takes the flags of those tests, such as --sizes and --samples, which override what the profile says.
    #[command(after_help = examples(&[
        "p2pbench run --list",
        "p2pbench run acceptance --expect-gpus 8 --output {host}.json",
        "p2pbench run burn-in --duration 8h",
    ]))]
    Run(RunCommand),

    /// Find the bad node or NIC of a job, with one task for each GPU
    ///
    /// It times an allreduce through NCCL or RCCL: on each node alone, in pairs of nodes, on each rail, and on all the
    /// good nodes together. A suspect is tried again with good partners.
    #[command(after_help = examples(&[
        "srun -N 16 --ntasks-per-node 8 --kill-on-bad-exit=0 p2pbench cluster",
        "mpirun -np 32 p2pbench cluster --join /shared/meet --all-pairs",
    ]))]
    Cluster(ClusterOptions),

    /// Show a result or another tool's output, or several side by side. Needs no GPU
    #[command(after_help = examples(&[
        "p2pbench show result.json --output result.html",
        "p2pbench show a.json b.json --label H100,MI300X",
        "nvidia-smi topo -m | p2pbench show nccl.log --topology -",
    ]))]
    Show(ShowOptions),

    /// Compare two results, or each node with its fleet. Needs no GPU
    #[command(after_help = examples(&[
        "p2pbench compare before.json after.json",
        "p2pbench compare results/ --expect 'node[01-64]' --output fleet.html",
    ]))]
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

    #[command(hide = true)]
    Monitor,
}
