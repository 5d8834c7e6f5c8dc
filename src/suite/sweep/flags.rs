//! The flags of `sweep`.

use super::plan::PlanOptions;
use crate::collective::{MAX_BATCH, MAX_BLOCKS};
use crate::model::{Algo, Dtype, Launch, Memory, Op, Reduce, Register};
use crate::suite::options::{SampleOptions, Sizes};
use crate::units;
use clap::{Args, value_parser};
use std::path::PathBuf;

/// nccl-tests' way of giving sizes.
#[derive(Args, Clone, Debug, Default)]
#[group(multiple = true, conflicts_with = "sizes")]
pub struct RangeOptions {
    /// The first size, as in nccl-tests
    #[arg(short = 'b', long, alias = "minbytes", value_name = "SIZE", value_parser = units::parse_size)]
    pub first: Option<u64>,

    /// The last size, as in nccl-tests
    #[arg(short = 'e', long, alias = "maxbytes", value_name = "SIZE", value_parser = units::parse_size)]
    pub last: Option<u64>,

    /// The factor from one size to the next [default: 2]
    #[arg(short = 'f', long, alias = "stepfactor", value_name = "N")]
    pub factor: Option<u64>,
}

#[derive(Args, Clone, Debug, Default)]
pub struct SweepOptions {
    /// One size, a list, or a range that doubles (1K..1G) or takes other steps (1K..1Gx4)
    /// [default: 1K..1G, or 1K..16M on CPU cores]
    #[arg(long)]
    pub sizes: Option<Sizes>,

    #[command(flatten)]
    pub range: RangeOptions,

    /// The collective; a list measures each [default: allreduce]
    #[arg(long, value_delimiter = ',')]
    pub op: Vec<Op>,

    /// The algorithm; a list puts them side by side [default: auto, or ccl with --format nccl-tests]
    #[arg(long, value_delimiter = ',')]
    pub algo: Vec<Algo>,

    /// The type of the elements; a list measures each [default: f32]
    #[arg(long, short = 'd', value_delimiter = ',')]
    pub dtype: Vec<Dtype>,

    /// How elements are combined; a list measures each [default: sum]
    #[arg(long, short = 'o', value_delimiter = ',')]
    pub reduce: Vec<Reduce>,

    /// The root of a broadcast, reduce, gather or scatter; a list measures each [default: 0]
    #[arg(long, short = 'r', value_delimiter = ',', value_name = "RANK")]
    pub root: Vec<usize>,

    /// Let the output overwrite the input
    #[arg(long)]
    pub in_place: bool,

    /// Where inputs and outputs live [default: device]
    #[arg(long)]
    pub memory: Option<Memory>,

    /// Register the buffers with NCCL or RCCL
    #[arg(long, value_name = "HOW", num_args = 0..=1, default_missing_value = "local")]
    pub register: Option<Register>,

    /// Replay a graph, or queue each operation by itself; a list measures each [default: graph]
    #[arg(long, value_delimiter = ',')]
    pub launch: Vec<Launch>,

    /// Operations in one sample, as far as memory allows [default: up to 100, by size]
    #[arg(long, short = 'n', value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_BATCH)))]
    pub batch: Option<u32>,

    /// Untimed batches before the samples [default: 1]
    #[arg(long, short = 'w', value_name = "N", value_parser = value_parser!(u32).range(..=10_000))]
    pub warm_up: Option<u32>,

    /// The most thread blocks for our kernels; a list measures each [default: one for each multiprocessor]
    #[arg(long, value_delimiter = ',', value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_BLOCKS as i64))]
    pub blocks: Vec<u32>,

    #[command(flatten)]
    pub sampling: SampleOptions,

    /// Write every sample of each rank to DIR/rankN.csv
    #[arg(long, value_name = "DIR")]
    pub per_rank: Option<PathBuf>,

    /// Write a timeline of the plans and of our algorithms at each size, for ui.perfetto.dev
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,

    #[command(flatten)]
    pub plans: PlanOptions,
}
