//! The command line: parses it, calls the command, prints any error and picks the exit code.

mod args;
mod manual;
mod test_commands;

use crate::child::Parent;
use crate::command::{compare, ping_pong, profile, show, topo};
use crate::error::Error;
use crate::machine;
use crate::model::Verdict;
use crate::run::{print_only, workers};
use crate::text::printable;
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
    let code = match error {
        Error::Failed(_) => Verdict::Fail.exit_code(),
        Error::Usage(_) => 2,
        Error::Unmeasured(_) => Verdict::Unmeasured.exit_code(),
        Error::Interrupted(signal) => 128 + signal,
    };
    for (index, line) in error.to_string().lines().enumerate() {
        // Stderr may be closed.
        writeln!(std::io::stderr(), "{}{}", if index == 0 { "error: " } else { "  " }, printable(line)).ok();
    }
    code
}
