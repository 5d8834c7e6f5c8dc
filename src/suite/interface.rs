//! What a test must provide: a command, options that make cases, and a task that measures.

use super::{Case, Task};
use crate::error::{Error, Outcome};
use crate::model::{CaseKey, KeyTemplate};
use crate::rank::{Rank, Rows};
use crate::select::Selection;
use clap::{ArgMatches, Args, Command};
use std::path::{Path, PathBuf};

/// A test as a command, and as a table of a profile.
pub struct TestCommand {
    pub name: &'static str,
    /// One line, and after a blank line any more for `--help`.
    pub about: &'static str,
    pub examples: &'static [&'static str],
    pub add_flags: fn(Command) -> Command,
    pub parse: fn(&ArgMatches) -> Result<Box<dyn Request>, clap::Error>,
    /// Whether its pass speaks for every GPU of the machine, so that a hidden GPU is exit 3.
    pub covers_the_machine: bool,
    /// Whether a profile may run it on each subset of the GPUs.
    pub takes_subsets: bool,
    /// Whether `--sizes` makes it another test, rather than the same one at other sizes.
    pub sizes_add_a_payload: bool,
}

impl TestCommand {
    pub const fn new<Options: Args + Request + 'static>(
        name: &'static str,
        about: &'static str,
        examples: &'static [&'static str],
    ) -> Self {
        Self {
            name,
            about,
            examples,
            add_flags: Options::augment_args,
            parse: |matches| Ok(Box::new(Options::from_arg_matches(matches)?)),
            covers_the_machine: false,
            takes_subsets: false,
            sizes_add_a_payload: false,
        }
    }
}

/// A test's options.
pub trait Request {
    /// May read files that the options name, and writes none.
    fn cases(&self, selection: &Selection) -> Result<Vec<Case>, Error>;

    /// Whether it is about every pair of GPUs, so that pairs which cannot reach each other leave it incomplete.
    fn covers_pairs(&self) -> bool {
        true
    }

    /// The files that `cases` reads, which no output may replace.
    fn inputs(&self) -> &[PathBuf] {
        &[]
    }

    /// The cases for `--format nccl-tests`.
    fn nccl_tests_cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        self.cases(selection)
    }
}

/// A task.
pub trait Measure {
    /// The key of every row that `run` delivers. If `run` fails, the first that it has not delivered gets the fault.
    fn keys(&self, template: &KeyTemplate) -> Vec<CaseKey>;

    /// Every rank runs this and delivers the same rows. It never prints.
    fn run(&self, rank: &Rank, rows: &Rows) -> Outcome;

    /// What its ranks will write to.
    fn files(&self) -> Vec<TaskFile<'_>> {
        Vec::new()
    }

    /// For a copy: the same by kernel where it was by copy engine, and the other way round.
    fn by_other_engine(&self) -> Option<Task> {
        None
    }

    /// Whether its ranks must be processes. Otherwise, those on one GPU without MPS are threads.
    fn needs_processes(&self) -> bool {
        false
    }

    /// Whether its failure shows that the path between its two ranks is bad, so that later cases should avoid it.
    fn judges_path(&self) -> bool {
        true
    }

    /// Whether it is multicast that nobody asked for by name, whose failure is only a finding.
    fn is_unrequested_multicast(&self) -> bool {
        false
    }

    /// Whether it is the test that finds bad paths: it runs even on one that has failed, and is announced first.
    fn probes_path(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TaskFile<'a> {
    /// The folder of `--per-rank`.
    PerRank(&'a Path),
    Trace(&'a Path),
}
