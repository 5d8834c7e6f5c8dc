//! The command line: parses it, calls the command, prints any error and picks the exit code.

mod args;
mod brief;
mod manual;
mod perf;
mod test_commands;

use crate::child::Parent;
use crate::command::{cluster, compare, ping_pong, profile, show, topo};
use crate::error::Error;
use crate::machine;
use crate::model::Verdict;
use crate::render::for_stderr;
use crate::run::{print_only, workers};
use crate::text::printable;
use args::{Cli, Command};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use std::io::Write;
use std::process::ExitCode;

/// Every command and flag.
pub fn definitions() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    if let Some(code) = perf::run_if_called() {
        return code.into();
    }
    ExitCode::from(match dispatch(parse()) {
        Ok(verdict) => verdict.exit_code(),
        Err(error) => explain(&error),
    })
}

/// Exits after help, or after a mistake.
fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|error| {
        let wants_it_all = std::env::args_os().any(|word| word == "--help" || word == "help");
        let is_brief = error.kind() == ErrorKind::DisplayHelp && !wants_it_all;
        is_brief.then(|| brief::program(definitions()).try_get_matches().err()).flatten().unwrap_or(error).exit()
    })
}

fn dispatch(cli: Cli) -> Result<Verdict, Error> {
    cli.verbosity.start_logging();
    if let Some(flag) = cli.flags.first_name().filter(|_| cli.command.is_some()) {
        return Err(Error::Usage(format!("--{flag} goes after the command")));
    }
    match cli.command {
        None => profile::by_default(&cli.flags),
        Some(Command::Ping(options)) => ping_pong::ping(&options),
        Some(Command::Pong(options)) => ping_pong::pong(&options),
        Some(Command::Test(test)) => test.run(),
        Some(Command::Topo(options)) => topo::run(&options),
        Some(Command::Run(options)) => profile::run(&options),
        Some(Command::Cluster(options)) => cluster::run(&options),
        Some(Command::Show(options)) => show::run(&options),
        Some(Command::Compare(options)) => compare::run(&options),
        Some(Command::Completions { shell }) => print_only(&manual::completions(&definitions(), shell)),
        Some(Command::Man) => print_only(&manual::man_page(&definitions())),
        Some(Command::Worker) => as_child(workers::worker::serve),
        Some(Command::Monitor) => as_child(machine::monitor::serve),
        Some(Command::Probe { vendor }) => as_child(|parent| machine::probe::answer(&parent, vendor)),
    }
}

fn as_child(work: impl FnOnce(Parent)) -> Result<Verdict, Error> {
    work(Parent::attach().ok_or(Error::Usage("only p2pbench itself starts this command".into()))?);
    Ok(Verdict::Pass)
}

/// Prints the error, and gives its exit code.
fn explain(error: &Error) -> u8 {
    print_error(error);
    match error {
        Error::Failed(_) => Verdict::Fail.exit_code(),
        Error::Usage(_) => 2,
        Error::Unmeasured(_) => Verdict::Unmeasured.exit_code(),
        Error::Interrupted(signal) => 128 + signal,
    }
}

fn print_error(error: &Error) {
    for (index, line) in error.to_string().lines().enumerate() {
        let line = format!("{}{}", if index == 0 { "error: " } else { "  " }, printable(line));
        // Stderr may be closed.
        writeln!(std::io::stderr(), "{}", for_stderr(&line)).ok();
    }
}
