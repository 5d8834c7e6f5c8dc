//! `run`, and the run with no command.

use super::CommonOptions;
use super::join::JoinOptions;
use crate::error::Error;
use crate::group::JoinTarget;
use crate::group::launcher::MAX_RANKS;
use crate::interrupt;
use crate::model::{Facts, Finding, Severity, Verdict};
use crate::profile::{Overrides, Profile, ProfileText, built_in, plan_steps};
use crate::render::{self, Format, PlannedCase, Screen};
use crate::run::long_run::{self, RepeatOptions};
use crate::run::{Criteria, Job, Report, Runner, Workload, print_only};
use crate::select::Selection;
use crate::suite::Case;
use clap::{Args, value_parser};
use std::path::{Path, PathBuf};

const DEFAULT_PROFILE: &str = "quick";

#[derive(Args)]
pub struct RunCommand {
    /// A built-in name, or a TOML file of at most 64 KiB; - is standard input
    #[arg(required_unless_present_any = ["list", "join"])]
    profile: Option<PathBuf>,

    /// List the built-in profiles
    #[arg(long, exclusive = true)]
    list: bool,

    /// Print the profile, to start one of your own from
    #[arg(long, conflicts_with = "dry_run")]
    print: bool,

    /// Show the cases and what each limit covers, and measure nothing
    #[arg(long, conflicts_with = "join")]
    dry_run: bool,

    #[command(flatten)]
    flags: Overrides<RunOptions>,

    #[command(flatten)]
    join: JoinOptions,
}

/// What the keys at the top of a profile can be.
#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    common: CommonOptions,

    /// Pass only if exactly this many GPUs are tested
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_RANKS as u64), help_heading = "Profile")]
    expect_gpus: Option<u64>,

    /// End by saying whether peer access helps, and which GPUs are best together
    #[arg(long, help_heading = "Profile")]
    advise: bool,

    #[command(flatten)]
    repeat: RepeatOptions,
}

pub fn by_default(flags: &Overrides<RunOptions>) -> Result<Verdict, Error> {
    start(&ProfileText::find(Path::new(DEFAULT_PROFILE)).map_err(Error::Usage)?, flags, None, false)
}

impl RunCommand {
    /// The profile's argument, and `--join`. The value of that flag is optional, so in `run --join quick` the parser has
    /// taken the profile for it.
    fn profile_and_join(&self) -> Result<(&Path, JoinOptions), Error> {
        match (&self.profile, &self.join.join) {
            (Some(profile), _) => Ok((profile, self.join.clone())),
            (None, Some(JoinTarget::Directory(word))) if ProfileText::may_be_named_by(word) => {
                Ok((word, JoinOptions { join: Some(JoinTarget::Launcher), ..self.join }))
            }
            (None, _) => Err(Error::Usage("run needs a profile\ntry: p2pbench run quick --join".into())),
        }
    }
}

pub fn run(run: &RunCommand) -> Result<Verdict, Error> {
    if run.list {
        let lines = built_in::questions().map(|(name, question)| format!("{name:<14} {question}\n"));
        return print_only(&lines.collect::<String>());
    }
    let (argument, join) = run.profile_and_join()?;
    let source = ProfileText::find(argument).map_err(Error::Usage)?;
    if run.print { print_only(&source.text) } else { start(&source, &run.flags, Some(&join), run.dry_run) }
}

fn start(
    source: &ProfileText,
    flags: &Overrides<RunOptions>,
    join: Option<&JoinOptions>,
    is_dry: bool,
) -> Result<Verdict, Error> {
    let Profile { options, steps, limits } = Profile::parse(source, flags).map_err(Error::Usage)?;
    let RunOptions { mut common, expect_gpus, advise, repeat } = options;
    let criteria = Criteria { limits, gpus: expect_gpus.map(|gpus| gpus as usize), advise };
    let log = repeat.take_log(&mut common.report.output)?;
    interrupt::catch();
    let make_job = |selection: &Selection| {
        // Limits would also judge the rows that are added for the advice.
        let both_routes = advise && criteria.limits.is_empty();
        let (cases, mut findings) = plan_steps(&steps, selection, &common.devices, both_routes)?;
        findings.extend(selection.untested_gpus().filter(|_| criteria.has_limits()));
        let mut job = common.job(selection, Workload { cases, findings })?;
        job.document.profile = Some(source.name.clone());
        if !is_dry
            && !job.cases.iter().any(|case| case.refusal.is_none())
            && job.document.findings.iter().all(|finding| finding.severity < Severity::Unmeasured)
        {
            job.document.findings.push(Finding::new(Severity::Unmeasured, Facts::NothingMeasured));
        }
        Ok(job)
    };
    if is_dry {
        return dry_run(&common.plan_here(make_job)?, &criteria, common.report.format);
    }
    let inputs = source.file.as_deref().into_iter().chain(steps.iter().flat_map(|step| step.inputs()));
    let run = |runner: &mut Runner, report: &mut Report| match repeat.duration.zip(log) {
        None => runner.run_once(report),
        Some((duration, log)) => long_run::run(runner, report, &log, duration, repeat.interval),
    };
    common.run_job(join, inputs, &criteria, make_job, run)
}

fn dry_run(job: &Job, criteria: &Criteria, format: Format) -> Result<Verdict, Error> {
    let planned = |case: &Case| PlannedCase {
        ranks: case.template.ranks.clone(),
        keys: case.keys(),
        optional: case.optional,
        refusal: case.refusal.clone(),
    };
    let cases: Vec<_> = job.cases.iter().map(planned).collect();
    print_only(&render::dry_run(&job.document, &cases, &criteria.limits, criteria.gpus, format, &Screen::stdout()))
}
