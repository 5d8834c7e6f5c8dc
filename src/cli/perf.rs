//! The command line of a program of nccl-tests, for when p2pbench is called through a link of that name.

use crate::command::perf::{Exit, Flags, Invocation};
use crate::model::Program;
use clap::{CommandFactory, FromArgMatches};
use std::path::PathBuf;

/// Gives the exit code, or `None` if the name is no such program's.
pub fn run_if_called() -> Option<u8> {
    let name = PathBuf::from(std::env::args_os().next()?).file_name()?.to_str()?.to_owned();
    let program = Program::named(&name)?;
    let parsed = Flags::command().try_get_matches().and_then(|matches| Flags::from_arg_matches(&matches));
    let flags = match parsed {
        Ok(flags) => flags,
        Err(error) => {
            error.print().ok();
            return Some(if error.use_stderr() { Exit::BadArguments } else { Exit::Success } as u8);
        }
    };
    flags.verbosity.start_logging();
    Some(match (Invocation { program, name, flags }).run() {
        Ok(exit) => exit as u8,
        Err(error) => {
            super::print_error(&error);
            Exit::code_of(&error)
        }
    })
}
