//! `run`, and the run with no command.

use super::args::Common;
use super::endure::{self, RepeatOptions};
use super::pass::{Criteria, Runner};
use super::report::{Report, print_only};
use super::{dry_run, measure};
use crate::error::Error;
use crate::group::RunDirs;
use crate::interrupt;
use crate::job::options::MAX_LOCAL_RANKS;
use crate::job::{Request, WholeMachine};
use crate::model::{Finding, Severity, Verdict};
use crate::profile::{Overrides, Placed, Profile, Source, built_in};
use clap::{Args, value_parser};
use std::path::{Path, PathBuf};

const DEFAULT_PROFILE: &str = "quick";

#[derive(Args)]
pub struct Run {
    /// A built-in name, or a TOML file of at most 64 KiB; - is standard input
    #[arg(required_unless_present = "list")]
    profile: Option<PathBuf>,

    /// List the built-in profiles
    #[arg(long, exclusive = true)]
    list: bool,

    /// Print the profile, to start one of your own from
    #[arg(long, conflicts_with = "dry_run")]
    print: bool,

    /// Show the cases and what each limit covers, and measure nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    flags: Overrides<RunOptions>,
}

/// What the keys at the top of a profile can be.
#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    common: Common,

    /// Pass only if exactly this many GPUs are tested
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_LOCAL_RANKS), help_heading = "Profile")]
    expect_gpus: Option<u64>,

    /// End by saying whether peer access helps, and which GPUs are best together
    #[arg(long, help_heading = "Profile")]
    advise: bool,

    #[command(flatten)]
    repeat: RepeatOptions,
}

pub fn by_default(flags: &Overrides<RunOptions>) -> Result<Verdict, Error> {
    start(&Source::find(Path::new(DEFAULT_PROFILE)).map_err(Error::Usage)?, flags, false)
}

pub fn run(run: &Run) -> Result<Verdict, Error> {
    let Some(argument) = &run.profile else {
        let lines = built_in::questions().map(|(name, question)| format!("{name:<14} {question}\n"));
        return print_only(&lines.collect::<String>());
    };
    let source = Source::find(argument).map_err(Error::Usage)?;
    if run.print { print_only(&source.text) } else { start(&source, &run.flags, run.dry_run) }
}

fn start(source: &Source, flags: &Overrides<RunOptions>, is_dry: bool) -> Result<Verdict, Error> {
    let Profile { options, steps, limits } = Profile::parse(source, flags).map_err(Error::Usage)?;
    let RunOptions { mut common, expect_gpus, advise, repeat } = options;
    let criteria = Criteria { limits, gpus: expect_gpus.map(|gpus| gpus as usize), advise };
    let log = repeat.take_log(&mut common.report.output)?;
    interrupt::catch();
    let mut report = Report::open(&common.report)?;
    let placed = Placed { steps: &steps, devices: &common.devices };
    let requests: &[&dyn Request] = if criteria.has_limits() { &[&placed, &WholeMachine] } else { &[&placed] };
    let mut job = measure::plan(&common, requests)?;
    job.document.profile = Some(source.name.clone());
    if is_dry {
        return dry_run::show(&job, &criteria, common.report.format);
    }
    if !job.cases.iter().any(|case| case.refusal.is_none())
        && job.document.findings.iter().all(|finding| finding.severity < Severity::Unmeasured)
    {
        let message = "nothing in the profile can be measured on these devices";
        job.document.findings.push(Finding::new("nothing-measured", Severity::Unmeasured, message));
    }
    let dirs = RunDirs::private(common.processes.rendezvous.as_deref())?;
    let mut runner = Runner::new(&job, &dirs.folders, None, common.processes.timeout, &criteria)?;
    match repeat.duration.zip(log) {
        None => measure::once(&mut runner, &mut report),
        Some((duration, log)) => endure::run(&mut runner, &mut report, &log, duration, repeat.interval),
    }
}
