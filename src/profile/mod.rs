//! Profiles: lists of tests with limits, in TOML. Every key is parsed by the definition of the flag of its name.

pub mod built_in;
mod flags;
mod overrides;
mod paste;
mod step;
mod subsets;
mod table;

pub use overrides::Overrides;
pub use step::{Step, plan_steps};

use crate::judge::limits::Limit;
use crate::suite::{COMMANDS, TestCommand};
use crate::{text, units};
use clap::{Args, FromArgMatches};
use flags::{Flag, FlagSet};
use std::path::{Path, PathBuf};
use table::TomlTable;

pub const MAX_FILE_BYTES: u64 = 64 * units::KIB;
const LIMIT: &str = "limit";

/// A profile's text, and what to call it.
pub struct ProfileText {
    pub name: String,
    pub text: String,
    /// `None` for one that is built in.
    pub file: Option<PathBuf>,
}

impl ProfileText {
    /// False for a folder, unless a built-in profile has its name.
    pub fn may_be_named_by(argument: &Path) -> bool {
        built_in::named(&text::name(argument)).is_some() || !argument.is_dir()
    }

    /// The built-in profile of this name, or else the file.
    pub fn find(argument: &Path) -> Result<Self, String> {
        let name = text::name(argument);
        if let Some(source) = built_in::named(&name) {
            return Ok(source);
        }
        let looks_like_a_name = !text::is_stdin(argument) && !name.contains(['/', '.']);
        if looks_like_a_name && !argument.exists() {
            let hint = flags::suggestion(&name, built_in::names());
            return Err(format!("there is no profile or file named {name:?}; {hint}"));
        }
        Ok(Self { text: text::read(argument, MAX_FILE_BYTES)?, name, file: Some(argument.into()) })
    }
}

/// `Options` are the flags that hold for the whole run.
pub struct Profile<Options> {
    pub options: Options,
    pub steps: Vec<Step>,
    pub limits: Vec<Limit>,
}

impl<Options: Args + FromArgMatches> Profile<Options> {
    pub fn parse(source: &ProfileText, overrides: &Overrides<Options>) -> Result<Self, String> {
        Self::read(source, &overrides.flags).map_err(|cause| format!("{}: {cause}", source.name))
    }

    fn read(source: &ProfileText, given: &[Flag]) -> Result<Self, String> {
        let (top, tables) = table::split(&paste::cleaned(&source.text))?;
        let flag_set = FlagSet::of(Options::augment_args);
        let flags =
            |table, own: &FlagSet| own.flags(table).map_err(|cause| misplaced(table, own, &flag_set).unwrap_or(cause));
        let options =
            flag_set.parse(&flag_set.overridden(flags(&top, &flag_set)?, given), Options::from_arg_matches)?;
        let mut tests = Vec::new();
        let mut limits = Vec::new();
        for table in &tables {
            match COMMANDS.iter().find(|command| command.name == table.name) {
                Some(command) => tests.push((command, table.line, flags(table, &step::flag_set(command))?)),
                None if table.name == LIMIT => {
                    limits.push(limit(&flags(table, &FlagSet::of(Limit::augment_args))?, table.line)?)
                }
                None => return Err(unknown_table(table)),
            }
        }
        if tests.is_empty() {
            return Err("it names no test; add a table such as [[latency]]".into());
        }
        let commands: Vec<_> = tests.iter().map(|&(command, ..)| command).collect();
        if let Some(stray) = given.iter().find(|flag| !flag_set.takes(&flag.name) && !any_takes(&commands, &flag.name))
        {
            return Err(format!("none of its tests takes --{}", stray.name));
        }
        let step = |(command, line, own): (&TestCommand, usize, Vec<Flag>)| {
            let given = overrides::flags_for_step(command, &own, given, &commands);
            Step::parse(command, &step::flag_set(command).overridden(own, &given), &source.name, line)
        };
        Ok(Self { options, steps: tests.into_iter().map(step).collect::<Result<_, _>>()?, limits })
    }
}

fn any_takes(commands: &[&TestCommand], name: &str) -> bool {
    commands.iter().any(|command| step::flag_set(command).takes(name))
}

fn limit(flags: &[Flag], line: usize) -> Result<Limit, String> {
    let limit = FlagSet::of(Limit::augment_args).parse(flags, Limit::from_arg_matches).and_then(Limit::checked);
    limit.map_err(|cause| format!("line {line}: {cause}"))
}

fn unknown_table(table: &TomlTable) -> String {
    let hint = flags::suggestion(&table.name, COMMANDS.iter().map(|command| command.name).chain([LIMIT]));
    format!("line {}: unknown table {:?}; {hint}", table.line, table.name)
}

/// Says where a key belongs if it is known but in the wrong table, which is the commonest slip in TOML.
fn misplaced(table: &TomlTable, own: &FlagSet, top: &FlagSet) -> Option<String> {
    let entry = table.entries.iter().find(|entry| !own.takes(&entry.key))?;
    let place = if top.takes(&entry.key) {
        "above the first table".into()
    } else {
        let command =
            COMMANDS.iter().find(|command| table.name.is_empty() && step::flag_set(command).takes(&entry.key))?;
        format!("under a test, such as [[{}]]", command.name)
    };
    Some(format!("line {}: {} belongs {place}", entry.line, entry.key))
}
