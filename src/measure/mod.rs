//! The tests. Each is a function that all ranks of a case run; it delivers rows and never prints.

pub mod bandwidth;
pub mod check;
pub mod latency;
pub mod read_latency;
pub mod signal;

use crate::error::Outcome;
use crate::rank::{Rank, Rows};
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Check(check::Check),
    Latency(latency::Latency),
    ReadLatency(read_latency::ReadLatency),
    Bandwidth(bandwidth::Bandwidth),
    Signal(signal::Signal),
    Sweep(crate::collective::Sweep),
    Contract(crate::collective::ccl_check::Contract),
}

impl Task {
    pub fn run(&self, rank: &Rank, rows: &mut Rows) -> Outcome {
        match self {
            Self::Check(check) => check.run(rank, rows),
            Self::Latency(latency) => rows.fill(|row| latency.run(rank, row)),
            Self::ReadLatency(latency) => rows.fill(|row| latency.run(rank, row)),
            Self::Bandwidth(bandwidth) => bandwidth.run(rank, rows),
            Self::Signal(signal) => rows.fill(|row| signal.run(rank, row)),
            Self::Sweep(sweep) => sweep.run(rank, rows),
            Self::Contract(contract) => contract.run(rank, rows),
        }
    }

    /// Where each rank logs its own samples.
    pub fn per_rank(&self) -> Option<&Path> {
        match self {
            Self::Sweep(sweep) => sweep.per_rank.as_deref(),
            Self::Contract(contract) => contract.per_rank.as_deref(),
            _ => None,
        }
    }

    /// Whether ranks on one GPU may be threads of one process, where processes would take turns.
    pub fn runs_in_threads(&self) -> bool {
        !matches!(self, Self::Check(_))
    }

    /// Whether a failure says that the path between its two ranks is bad, so that later cases should leave it alone.
    pub fn judges_path(&self) -> bool {
        !matches!(self, Self::Sweep(_) | Self::Contract(_))
    }

    /// Whether to skip it on a path that has failed.
    pub fn needs_good_path(&self) -> bool {
        !matches!(self, Self::Check(_))
    }
}
