//! Flags that several commands share.

use super::DeviceName;
use crate::model::{FlagMemory, Order, Route};
use crate::units;
use clap::{Args, value_parser};
use itertools::Itertools;
use std::hash::Hash;
use std::path::PathBuf;
use std::time::Duration;

const MAX_SAMPLES: u64 = 100_000_000;
/// On one machine. A job that a launcher starts may have more.
pub const MAX_LOCAL_RANKS: u64 = 64;
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(100);

/// Sizes in bytes, rising.
#[derive(Clone, Debug)]
pub struct Sizes(pub Vec<u64>);

impl std::str::FromStr for Sizes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        units::parse_sizes(text).map(Self)
    }
}

pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = units::parse_duration(text)?;
    if timeout < SHORTEST_TIMEOUT {
        Err(format!("it must be at least {}", units::duration(SHORTEST_TIMEOUT)))
    } else {
        Ok(timeout)
    }
}

/// A list from the command line without its repeats, or `default` if it is empty.
pub fn or_default<T: Clone + Eq + Hash>(given: &[T], default: T) -> Vec<T> {
    if given.is_empty() { vec![default] } else { given.iter().unique().cloned().collect() }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Devices")]
pub struct DeviceOptions {
    /// The devices to test, such as cuda:0,hip:1,cpu:3; a bare number is that GPU [default: all visible GPUs]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    pub devices: Vec<DeviceName>,

    /// How many ranks to start; they take the devices in turn [default: one each, and at least 2]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(2..=MAX_LOCAL_RANKS))]
    pub ranks: Option<u64>,

    /// Use the first N GPUs, one rank on each, as nccl-tests does
    #[arg(long, short = 'g', value_name = "N", conflicts_with_all = ["devices", "ranks"])]
    #[arg(value_parser = value_parser!(u64).range(1..=MAX_LOCAL_RANKS))]
    pub gpus: Option<u64>,

    #[command(flatten)]
    pub path: PathOptions,
}

#[derive(Args, Clone, Copy, Debug, Default)]
#[command(next_help_heading = "Devices")]
pub struct PathOptions {
    /// Share memory by this route, and never fall back to another [default: the best that the driver allows]
    #[arg(long)]
    pub route: Option<Route>,

    /// The kind of AMD memory that peers touch [default: by architecture]
    #[arg(long, value_name = "KIND")]
    pub flag_memory: Option<FlagMemory>,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Processes")]
pub struct ProcessOptions {
    /// How long any wait may last; starting a runtime or library gets six times as long
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = parse_timeout)]
    pub timeout: Duration,

    /// The folder in which the processes find each other [default: /dev/shm]
    #[arg(long, value_name = "DIR")]
    pub rendezvous: Option<PathBuf>,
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
