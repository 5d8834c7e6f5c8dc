//! The command line: the one place that prints an error and picks the exit code.

mod args;
mod compare;
mod dry_run;
mod endure;
mod fleet_files;
mod join;
mod manual;
mod measure;
mod pair;
mod pass;
mod report;
mod run;
mod show;
mod topo;

use crate::child::Parent;
use crate::error::Error;
use crate::job::WholeMachine;
use crate::job::sweep::AlsoInPlace;
use crate::model::Verdict;
use crate::render::{Format, printable};
use crate::{machine, supervise};
use args::{Cli, Command};
use clap::{CommandFactory, Parser};
use std::io::Write;
use std::process::ExitCode;

/// Every command and flag.
pub fn definitions() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    ExitCode::from(match dispatch(Cli::parse()) {
        Ok(verdict) => verdict.exit_code(),
        Err(error) => explain(&error),
    })
}

fn dispatch(cli: Cli) -> Result<Verdict, Error> {
    cli.verbosity.start_logging();
    match cli.command {
        None => run::by_default(&cli.flags),
        Some(Command::Ping(ping)) => pair::ping(&ping),
        Some(Command::Pong(side)) => pair::pong(&side),
        Some(Command::Latency { test, common }) => measure::run(&common, &[&test]),
        Some(Command::Signal { test, common }) => measure::run(&common, &[&test]),
        Some(Command::Bandwidth { test, common }) => measure::run(&common, &[&test]),
        Some(Command::Sweep { test, common, join }) if common.report.format == Format::NcclTests => {
            join::run(&common, &join, &[&test, &AlsoInPlace(&test)])
        }
        Some(Command::Sweep { test, common, join }) => join::run(&common, &join, &[&test]),
        Some(Command::Run(options)) => run::run(&options),
        Some(Command::Show(options)) => show::run(&options),
        Some(Command::Compare(options)) => compare::run(&options),
        Some(Command::Check { test, common, join }) => join::run(&common, &join, &[&test, &WholeMachine]),
        Some(Command::Topo(topo)) => topo::run(&topo),
        Some(Command::Completions { shell }) => report::print_only(&manual::completions(&definitions(), shell)),
        Some(Command::Man) => report::print_only(&manual::man_page(&definitions())),
        Some(Command::Worker) => as_child(supervise::worker::serve),
        Some(Command::Probe { vendor }) => as_child(|parent| machine::probe::answer(&parent, vendor)),
    }
}

fn as_child(work: impl FnOnce(Parent)) -> Result<Verdict, Error> {
    work(Parent::attach().ok_or(Error::Usage("only p2pbench itself starts this command".into()))?);
    Ok(Verdict::Pass)
}

/// A line on stderr, which may be closed.
fn say(line: &str) {
    writeln!(std::io::stderr(), "{}", printable(line)).ok();
}

/// Prints the error, and gives its exit code.
fn explain(error: &Error) -> u8 {
    let code = match error {
        Error::Failed(_) => Verdict::Fail.exit_code(),
        Error::Usage(_) => 2,
        Error::Unmeasured(_) => Verdict::Unmeasured.exit_code(),
        Error::Interrupted(signal) => 128 + signal,
    };
    for (index, line) in error.to_string().lines().enumerate() {
        say(&format!("{}{line}", if index == 0 { "error: " } else { "  " }));
    }
    code
}
