//! The flags that choose devices and routes.

use super::DeviceName;
use crate::model::{FlagMemory, Route, Sharing};
use clap::{Args, value_parser};

/// On one machine. A job that a launcher starts may have more.
pub const MAX_LOCAL_RANKS: u64 = 64;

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

    /// How one process opens another's GPU memory [default: ipc, and in check also vmm]
    #[arg(long, value_name = "HOW")]
    pub sharing: Option<Sharing>,

    /// The kind of AMD memory that peers touch [default: by architecture]
    #[arg(long, value_name = "KIND")]
    pub flag_memory: Option<FlagMemory>,
}
