//! What `show` says about an execution plan that passed validation.

use super::{Op, Reduce};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PlanSummary {
    pub name: String,
    pub collective: Op,
    pub reduce: Option<Reduce>,
    pub in_place: bool,
    pub packets: bool,
    pub threads_per_block: u32,
    /// Sizes must be multiples of this.
    pub size_step_bytes: u64,
    pub min_size_bytes: u64,
    pub max_size_bytes: Option<u64>,
    /// The sizes at which it was searched for deadlocks.
    pub checked_sizes_bytes: Vec<u64>,
    /// How often each operation is written, over all ranks.
    pub operations: BTreeMap<&'static str, usize>,
    pub ranks: Vec<RankSummary>,
}

/// Amounts are multiples of the collective's size.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RankSummary {
    pub rank: usize,
    pub blocks: usize,
    pub operations: usize,
    /// The ranks whose memory it touches.
    pub peers: Vec<usize>,
    /// Packets' flags included.
    pub writes_to_peers: f64,
    pub reads_from_peers: f64,
    pub scratch: f64,
}
