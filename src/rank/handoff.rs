//! Keeping two streams of copies in step, by counters in shared host memory.

use super::{Kernel, Rank, Watchdog};
use crate::backend::{Address, Stream};
use crate::error::Outcome;
use bytemuck::{Pod, Zeroable};

/// Mirrors kernels/modules/relay.cpp.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RelayArgs {
    watchdog: Watchdog,
    post: Count,
    wait: Count,
    peer: u32,
    unused: u32,
}

/// A counter and a value of it. The default is none.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Count {
    pub at: Address,
    pub value: u64,
}

pub struct Handoff(Kernel<RelayArgs>);

impl Handoff {
    pub fn load(rank: &Rank) -> Outcome<Self> {
        rank.kernel("relay", "relay").map(Self)
    }

    /// Once the stream's earlier work is done, sets `post`, and holds the stream until rank `peer` has set `wait`.
    pub fn queue(&self, rank: &Rank, stream: &dyn Stream, post: Count, wait: Count, peer: usize) -> Outcome {
        let args = RelayArgs { watchdog: rank.watchdog(), post, wait, peer: peer as u32, unused: 0 };
        self.0.launch(stream, rank.grid(1, 1), &args)
    }
}
