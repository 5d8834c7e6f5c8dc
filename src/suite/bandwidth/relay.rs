//! The host route between two devices: the sender copies each chunk into a ring in shared host memory, and the
//! receiver copies it out.

use super::round::{Flow, Round};
use crate::backend::{Address, Stream};
use crate::error::Outcome;
use crate::model::Route;
use crate::rank::{Kernel, Rank, Watch};
use crate::units::{KIB, MIB};
use bytemuck::{Pod, Zeroable};
use std::collections::HashMap;

const SLOTS: u64 = 4;
/// A ring begins with the count of chunks filled, and a cache line later the count drained.
const DRAINED: u64 = 128;
const HEADER_BYTES: u64 = 4 * KIB;
const CHUNK_RANGE: (u64, u64) = (16 * KIB, 8 * MIB);
const MOST_FOR_A_RANK: u64 = 128 * MIB;

/// Mirrors kernels/modules/relay.cpp.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RelayArgs {
    watch: Watch,
    post_at: Address,
    post: u64,
    await_at: Address,
    await_count: u64,
    peer: u32,
    unused: u32,
}

/// One side's part in moving one chunk.
pub struct Turn {
    pub slot: Address,
    peer: usize,
    awaits: (Address, u64),
    posts: (Address, u64),
}

pub struct Relay {
    kernel: Kernel<RelayArgs>,
    /// Each rank's rings, one for every other rank.
    rings: Vec<Address>,
    pub chunk_bytes: u64,
    /// By sender and receiver.
    chunks_moved: HashMap<(usize, usize), u64>,
}

impl Relay {
    pub fn new(rank: &Rank, rounds: &[Round]) -> Outcome<Self> {
        let senders = rank.count() as u64 - 1;
        let largest = rounds.iter().map(|round| round.size).max().unwrap_or(0);
        let room = (rank.shared_host_room()? / 2).min(MOST_FOR_A_RANK);
        let chunk_bytes = 1 << (room / senders / SLOTS).min(largest).clamp(CHUNK_RANGE.0, CHUNK_RANGE.1).ilog2();
        let kernel = rank.kernel("relay", "relay")?;
        let rings = rank.share(senders * (HEADER_BYTES + SLOTS * chunk_bytes), Route::Host)?;
        Ok(Self { kernel, rings, chunk_bytes, chunks_moved: HashMap::new() })
    }

    /// The next turn of rank `me`, which is one end of the flow.
    pub fn next_turn(&mut self, flow: &Flow, me: usize) -> Turn {
        let from = flow.from.rank;
        let to = flow.to.rank;
        let ring = self.rings[to] + (from - usize::from(from > to)) as u64 * (HEADER_BYTES + SLOTS * self.chunk_bytes);
        let number = self.chunks_moved.entry((from, to)).or_default();
        *number += 1;
        let slot = ring + HEADER_BYTES + *number % SLOTS * self.chunk_bytes;
        if me == from {
            Turn { slot, peer: to, awaits: (ring + DRAINED, number.saturating_sub(SLOTS)), posts: (ring, *number) }
        } else {
            Turn { slot, peer: from, awaits: (ring, *number), posts: (ring + DRAINED, *number) }
        }
    }

    /// Ends one turn and begins the next, in a single launch.
    pub fn between(&self, rank: &Rank, stream: &dyn Stream, ended: Option<&Turn>, next: Option<&Turn>) -> Outcome {
        let (post_at, post) = ended.map_or((0, 0), |turn| turn.posts);
        let (await_at, await_count) = next.map_or((0, 0), |turn| turn.awaits);
        let peer = next.map_or(0, |turn| turn.peer as u32);
        let args = RelayArgs { watch: rank.watch(), post_at, post, await_at, await_count, peer, unused: 0 };
        self.kernel.launch(stream, rank.grid(1, 1), &args)
    }
}
