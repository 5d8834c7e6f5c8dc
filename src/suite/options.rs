//! Flags that several tests share, and helpers for flags that are lists.

use crate::error::Error;
use crate::model::Order;
use crate::units;
use clap::{Args, value_parser};
use itertools::Itertools;
use std::hash::Hash;

const MAX_SAMPLES: u64 = 100_000_000;
/// More would take days, and is surely a slip.
const MAX_CASES: usize = 100_000;

/// Sizes in bytes, rising.
#[derive(Clone, Debug)]
pub struct Sizes(pub Vec<u64>);

impl std::str::FromStr for Sizes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        units::parse_sizes(text).map(Self)
    }
}

/// A list from the command line without its repeats, or `default` if it is empty.
pub fn or_default<T: Clone + Eq + Hash>(given: &[T], default: T) -> Vec<T> {
    if given.is_empty() { vec![default] } else { given.iter().unique().cloned().collect() }
}

/// Refuses a product of axes before it is built.
pub fn check_case_count(axes: &[usize]) -> Result<(), Error> {
    match axes.iter().try_fold(1_usize, |count, &axis| count.checked_mul(axis)) {
        Some(..=MAX_CASES) => Ok(()),
        _ => Err(Error::Usage(format!("these options make more than {MAX_CASES} cases"))),
    }
}

#[derive(Args, Clone, Copy, Debug, Default)]
pub struct SampleOptions {
    /// Take exactly this many samples of each case [default: as many as fit a short time]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_SAMPLES))]
    pub samples: Option<u64>,
}

/// What latency and signal have in common, which `ping` takes once for both.
#[derive(Args, Clone, Debug, Default)]
pub struct FlagOptions {
    /// The memory order of the stores and loads that signal; a list measures each [default: relaxed]
    #[arg(long, value_delimiter = ',')]
    pub order: Vec<Order>,

    #[command(flatten)]
    pub sampling: SampleOptions,
}
