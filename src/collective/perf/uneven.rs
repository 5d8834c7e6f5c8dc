//! The traffic of `alltoallv_perf`, in which each pair of ranks has a length of its own.

use crate::collective::shape::VECTOR_BYTES;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Uneven {
    /// From 0, where all pairs have the same, to 1, where a length is in proportion to the distance between the ranks.
    Spread(f64),
    /// Bytes, with a row for each sender.
    Matrix(Vec<Vec<u64>>),
}

impl Uneven {
    /// Where each of `ranks` has about `total` to send.
    pub fn bytes(&self, from: usize, to: usize, ranks: usize, total: u64) -> u64 {
        let bytes = match self {
            Self::Matrix(rows) => rows[from][to],
            Self::Spread(_) if ranks == 1 => total,
            Self::Spread(spread) => {
                let distance = (to + ranks - from) % ranks;
                let weighted = distance as f64 * total as f64 / (ranks * (ranks - 1) / 2) as f64;
                ((1.0 - spread) * (total as f64 / ranks as f64) + spread * weighted) as u64
            }
        };
        bytes - bytes % VECTOR_BYTES
    }

    /// The most that any rank sends or receives.
    pub fn busiest(&self, ranks: usize, total: u64) -> u64 {
        let sent = |rank| (0..ranks).map(|peer| self.bytes(rank, peer, ranks, total)).sum::<u64>();
        let received = |rank| (0..ranks).map(|peer| self.bytes(peer, rank, ranks, total)).sum::<u64>();
        let unlike = if matches!(self, Self::Spread(_)) { 1 } else { ranks };
        (0..unlike).map(|rank| sent(rank).max(received(rank))).max().unwrap_or(0)
    }
}
