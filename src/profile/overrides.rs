//! The flags on the command line of `run`, kept as typed until there is a profile to lay them over.

use super::flags::{Flag, FlagSet, SIZES};
use super::step::flag_set;
use crate::suite::{COMMANDS, TestCommand};
use clap::builder::Resettable::Reset;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};
use std::ffi::OsString;
use std::marker::PhantomData;

/// The flags of `Options`, and those of every test.
pub struct Overrides<Options> {
    pub(super) flags: Vec<Flag>,
    options: PhantomData<Options>,
}

impl<Options> Default for Overrides<Options> {
    fn default() -> Self {
        Self { flags: Vec::new(), options: PhantomData }
    }
}

impl<Options> Overrides<Options> {
    /// The name of one of the flags, if any was given.
    pub fn first_name(&self) -> Option<&str> {
        self.flags.first().map(|flag| flag.name.as_str())
    }
}

/// The flag, hidden and taking any value. Tests that share its name may allow different values, so each checks later.
fn unchecked(argument: &Arg) -> Arg {
    let argument = argument.clone().hide(true).requires(Reset).conflicts_with(Reset);
    if argument.get_action().takes_values() { argument.value_parser(value_parser!(OsString)) } else { argument }
}

impl<Options: Args> Args for Overrides<Options> {
    fn augment_args(command: Command) -> Command {
        let mut command = Options::augment_args(command);
        for flag_set in COMMANDS.iter().map(flag_set) {
            for (name, argument) in flag_set.arguments() {
                if command.get_arguments().all(|known| known.get_long() != Some(name)) {
                    command = command.arg(unchecked(argument));
                }
            }
        }
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<Options: Args> FromArgMatches for Overrides<Options> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let typed = |(name, argument): (&str, &Arg)| {
            let id = argument.get_id().as_str();
            let values = matches.get_raw(id).filter(|_| argument.get_action().takes_values());
            let flag = Flag { name: name.into(), values: values.into_iter().flatten().map(OsString::from).collect() };
            (matches.value_source(id) == Some(ValueSource::CommandLine)).then_some(flag)
        };
        Ok(Self {
            flags: FlagSet::of(Self::augment_args).arguments().filter_map(typed).collect(),
            options: PhantomData,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}

/// Those of `given` that are meant for one step, whose own flags are `own`. Sizes would turn a latency step that sends
/// a bare flag into another test, so it gets them only if no other step of the profile takes sizes. A read
/// carries no payload at all.
pub fn flags_for_step(command: &TestCommand, own: &[Flag], given: &[Flag], all: &[&TestCommand]) -> Vec<Flag> {
    let another_takes_sizes = || all.iter().any(|other| !other.sizes_add_a_payload && flag_set(other).takes(SIZES));
    let reads = own.iter().any(|flag| flag.name == "access" && flag.values == ["read"]);
    let keeps_no_sizes =
        command.sizes_add_a_payload && own.iter().all(|flag| flag.name != SIZES) && (reads || another_takes_sizes());
    given.iter().filter(|flag| !(keeps_no_sizes && flag.name == SIZES)).cloned().collect()
}
