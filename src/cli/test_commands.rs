//! A command for each test in the registry.

use super::args::examples;
use crate::command::CommonOptions;
use crate::command::join::JoinOptions;
use crate::command::test::TestRun;
use crate::suite::{COMMANDS, TestCommand};
use clap::error::ErrorKind;
use clap::{ArgMatches, Args, Command, Error, FromArgMatches, Subcommand};

fn named(name: &str) -> Option<&'static TestCommand> {
    COMMANDS.iter().find(|test| test.name == name)
}

fn define(test: &TestCommand) -> Command {
    let command = CommonOptions::augment_args((test.add_flags)(Command::new(test.name)));
    let command = JoinOptions::augment_args(command);
    let first_line = test.about.lines().next();
    let long_about = Some(test.about).filter(|&about| Some(about) != first_line);
    command.about(first_line).long_about(long_about).after_help(examples(test.examples))
}

impl Subcommand for TestRun {
    fn augment_subcommands(command: Command) -> Command {
        command.subcommands(COMMANDS.iter().map(define))
    }

    fn augment_subcommands_for_update(command: Command) -> Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        named(name).is_some()
    }
}

impl FromArgMatches for TestRun {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let chosen = matches.subcommand().and_then(|(name, matches)| Some((named(name)?, matches)));
        let (command, matches) = chosen.ok_or_else(|| Error::new(ErrorKind::InvalidSubcommand))?;
        Ok(Self {
            command,
            request: (command.parse)(matches)?,
            common: CommonOptions::from_arg_matches(matches)?,
            join: JoinOptions::from_arg_matches(matches)?,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}
