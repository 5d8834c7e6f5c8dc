//! Keys as flags, so that a profile and the command line accept the same things.

use super::table::{Entry, TomlTable, Value};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Command};
use itertools::Itertools;
use std::error::Error;
use std::ffi::OsString;

pub const SIZES: &str = "sizes";

/// A flag with its values as they were typed. A switch has none.
#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    pub name: String,
    pub values: Vec<OsString>,
}

impl Flag {
    fn words(&self) -> Vec<OsString> {
        let name = OsString::from(format!("--{}", self.name));
        let with_value = |value: &OsString| OsString::from_iter([&*name, "=".as_ref(), value]);
        if self.values.is_empty() { vec![name.clone()] } else { self.values.iter().map(with_value).collect() }
    }
}

/// The nearest of the known names, or else all of them.
pub fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let wrong: String = wrong.chars().take(100).collect();
    let scored = known.iter().map(|name| (strsim::jaro_winkler(&wrong.to_lowercase(), name), name));
    match scored.max_by(|one, other| one.0.total_cmp(&other.0)) {
        Some((0.8.., name)) => format!("did you mean {name:?}?"),
        _ => format!("there are {}", known.join(", ")),
    }
}

/// The flags that one table takes.
pub struct FlagSet(Command);

impl FlagSet {
    pub fn of(augment: impl FnOnce(Command) -> Command) -> Self {
        Self(augment(Command::new("profile").no_binary_name(true).disable_help_flag(true)))
    }

    pub fn arguments(&self) -> impl Iterator<Item = (&str, &Arg)> {
        self.0.get_arguments().filter_map(|argument| Some((argument.get_long()?, argument)))
    }

    fn argument(&self, name: &str) -> Option<&Arg> {
        self.arguments().find_map(|(long, argument)| (long == name).then_some(argument))
    }

    pub fn takes(&self, name: &str) -> bool {
        self.argument(name).is_some()
    }

    /// A table's keys as flags. Each is parsed by itself, so that a mistake is reported with its own line.
    pub fn flags(&self, table: &TomlTable) -> Result<Vec<Flag>, String> {
        let flag =
            |entry: &Entry| self.flag(entry, &table.name).map_err(|cause| format!("line {}: {cause}", entry.line));
        table.entries.iter().map(flag).filter_map(Result::transpose).collect()
    }

    fn flag(&self, Entry { key, value, .. }: &Entry, table: &str) -> Result<Option<Flag>, String> {
        let Some(argument) = self.argument(key) else {
            let place = if table.is_empty() { String::new() } else { format!(" in [[{table}]]") };
            let hint = suggestion(key, self.arguments().map(|(name, _)| name));
            return Err(format!("unknown key {key:?}{place}; {hint}"));
        };
        let is_switch = !argument.get_action().takes_values();
        let may_stand_alone = is_switch || argument.get_num_args().is_some_and(|range| range.min_values() == 0);
        let values = match value {
            Value::Switch(false) if may_stand_alone => return Ok(None),
            Value::Switch(true) if may_stand_alone => Vec::new(),
            Value::Switch(_) => return Err(format!("{key} takes a value, not true or false")),
            _ if is_switch => return Err(format!("{key} is true or false, without quotes")),
            Value::One(word) => vec![word.clone()],
            Value::List(words) if key == SIZES => vec![words.join(",")],
            Value::List(words) if matches!(argument.get_action(), ArgAction::Append) => words.clone(),
            Value::List(_) => return Err(format!("{key} takes one value, not a list")),
        };
        let flag = Flag { name: key.clone(), values: values.iter().map(OsString::from).collect() };
        match self.try_matches(std::slice::from_ref(&flag)) {
            Err(error) if error.kind() != ErrorKind::MissingRequiredArgument => Err(self.explain(&error)),
            _ if key == SIZES => require_units(&values[0]).map(|()| Some(flag)),
            _ => Ok(Some(flag)),
        }
    }

    /// The command line's flags (`given`) that this table takes, then its own keys that those do not override.
    pub fn overridden(&self, mut own: Vec<Flag>, given: &[Flag]) -> Vec<Flag> {
        let given: Vec<_> = given.iter().filter(|flag| self.takes(&flag.name)).cloned().collect();
        let clash = |one: &Flag, other: &Flag| {
            let both = self.try_matches(&[one.clone(), other.clone()]);
            one.name == other.name || both.is_err_and(|error| error.kind() == ErrorKind::ArgumentConflict)
        };
        own.retain(|flag| !given.iter().any(|other| clash(flag, other)));
        own.extend(given);
        own
    }

    fn try_matches(&self, flags: &[Flag]) -> Result<ArgMatches, clap::Error> {
        self.0.clone().try_get_matches_from(flags.iter().flat_map(Flag::words))
    }

    pub fn parse<T>(&self, flags: &[Flag], read: fn(&ArgMatches) -> Result<T, clap::Error>) -> Result<T, String> {
        self.try_matches(flags).and_then(|matches| read(&matches)).map_err(|error| self.explain(&error))
    }

    /// The keys of the flags that an error names, which it spells as in a usage line.
    fn keys_in(&self, error: &clap::Error, kind: ContextKind) -> String {
        let mut built = self.0.clone();
        built.build();
        let key = |usage: String| {
            let argument = built.get_arguments().find(|argument| argument.to_string() == usage);
            argument.and_then(Arg::get_long).map_or(usage, String::from)
        };
        context(error, kind).into_iter().map(key).join(" and ")
    }

    /// The error as one line, in a profile's terms.
    fn explain(&self, error: &clap::Error) -> String {
        let key = self.keys_in(error, ContextKind::InvalidArg);
        match error.kind() {
            ErrorKind::MissingRequiredArgument => format!("it also needs {key}"),
            ErrorKind::ArgumentConflict => {
                format!("{key} cannot be used with {}", self.keys_in(error, ContextKind::PriorArg))
            }
            ErrorKind::InvalidValue | ErrorKind::ValueValidation => {
                let value = context(error, ContextKind::InvalidValue).concat();
                let valid = context(error, ContextKind::ValidValue);
                let cause = error.source().map(|cause| format!(": {cause}"));
                let choices = (!valid.is_empty()).then(|| format!(" [possible values: {}]", valid.join(", ")));
                let similar = context(error, ContextKind::SuggestedValue).pop();
                let tip = similar.map(|similar| format!(" tip: a similar value exists: '{similar}'"));
                format!("invalid value '{value}' for {key}{}", [cause, choices, tip].into_iter().flatten().join(""))
            }
            other => format!("{key}: {other}"),
        }
    }
}

fn context(error: &clap::Error, kind: ContextKind) -> Vec<String> {
    match error.get(kind) {
        Some(ContextValue::String(one)) => vec![one.clone()],
        Some(ContextValue::Strings(all)) => all.clone(),
        _ => Vec::new(),
    }
}

/// Refuses a size without a unit. A flag takes it as bytes, but in a file it is more likely a forgotten unit.
fn require_units(sizes: &str) -> Result<(), String> {
    let mut sizes =
        sizes.split(',').flat_map(|item| item.split(['x', 'X']).take(1)).flat_map(|range| range.split(".."));
    match sizes.find(|size| size.trim().ends_with(|last: char| !last.is_alphabetic())).map(str::trim) {
        Some(bare) => Err(format!("the size {bare} has no unit; write \"{bare}B\", \"{bare}K\" or \"{bare}M\"")),
        None => Ok(()),
    }
}
