//! The tests. Each folder has one test's options, the cases that they make, and the code that every rank runs.
//!
//! This file is the registry: a test is known to the command line, to profiles and to workers by its lines here.

mod bandwidth;
mod case;
mod check;
mod interface;
pub mod latency;
pub mod options;
mod perf;
pub mod signal;
mod sweep;

pub use case::Case;
pub use interface::{Measure, Request, TaskFile, TestCommand};
pub use sweep::library_allreduce;

use serde::{Deserialize, Serialize};

/// In the order of `--help`.
pub const COMMANDS: &[TestCommand] =
    &[latency::COMMAND, signal::COMMAND, bandwidth::COMMAND, sweep::COMMAND, check::COMMAND];

/// What the ranks of a case run, in a form that can be sent to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Check(check::Check),
    AllMemory(check::AllMemory),
    MulticastCheck(check::MulticastCheck),
    CclCheck(check::CclChecks),
    Latency(latency::Latency),
    ReadLatency(latency::ReadLatency),
    Signal(signal::Signal),
    Bandwidth(bandwidth::Bandwidth),
    Sweep(sweep::SweepTask),
    Perf(crate::collective::perf::Perf),
}

impl std::ops::Deref for Task {
    type Target = dyn Measure;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Check(task) => task,
            Self::AllMemory(task) => task,
            Self::MulticastCheck(task) => task,
            Self::CclCheck(task) => task,
            Self::Latency(task) => task,
            Self::ReadLatency(task) => task,
            Self::Signal(task) => task,
            Self::Bandwidth(task) => task,
            Self::Sweep(task) => task,
            Self::Perf(task) => task,
        }
    }
}
