//! The host route between two devices: the sender copies each chunk into a ring in shared host memory, and the
//! receiver copies it out.

use super::round::{Flow, Round};
use crate::backend::{Address, Stream};
use crate::error::Outcome;
use crate::model::Route;
use crate::rank::{Count, Handoff, Rank};
use crate::units::{self, KIB, MIB};
use std::collections::HashMap;

const SLOTS: u64 = 4;
/// A ring begins with the count of chunks filled, and a cache line later the count drained.
const DRAINED: u64 = 128;
const HEADER_BYTES: u64 = 4 * KIB;
const CHUNK_RANGE: (u64, u64) = (16 * KIB, 8 * MIB);
/// With smaller chunks, the launches between them take a good part of the time.
const EFFICIENT_CHUNK: u64 = MIB;
const MOST_FOR_A_RANK: u64 = 128 * MIB;

/// One side's part in moving one chunk.
pub struct Turn {
    pub slot: Address,
    peer: usize,
    awaits: Count,
    posts: Count,
}

pub struct Relay {
    handoff: Handoff,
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
        let handoff = Handoff::load(rank)?;
        let rings = rank.share(senders * (HEADER_BYTES + SLOTS * chunk_bytes), Route::Host)?;
        Ok(Self { handoff, rings, chunk_bytes, chunks_moved: HashMap::new() })
    }

    /// For the rows of a copy of `size`, if too little shared host memory has slowed it.
    pub fn shortage(&self, size: u64) -> Option<String> {
        (2 * self.chunk_bytes <= size.min(EFFICIENT_CHUNK)).then(|| {
            let chunk = units::size(self.chunk_bytes);
            format!(
                "/dev/shm has room only for chunks of {chunk}, so launches limit this rate, not the links; \
                 enlarge it (with Docker, --shm-size)"
            )
        })
    }

    /// The next turn of rank `me`, which is one end of the flow.
    pub fn next_turn(&mut self, flow: &Flow, me: usize) -> Turn {
        let from = flow.from.rank;
        let to = flow.to.rank;
        let ring = self.rings[to] + (from - usize::from(from > to)) as u64 * (HEADER_BYTES + SLOTS * self.chunk_bytes);
        let number = self.chunks_moved.entry((from, to)).or_default();
        *number += 1;
        let slot = ring + HEADER_BYTES + *number % SLOTS * self.chunk_bytes;
        let filled = |value| Count { at: ring, value };
        let drained = |value| Count { at: ring + DRAINED, value };
        if me == from {
            Turn { slot, peer: to, awaits: drained(number.saturating_sub(SLOTS)), posts: filled(*number) }
        } else {
            Turn { slot, peer: from, awaits: filled(*number), posts: drained(*number) }
        }
    }

    /// Ends one turn and begins the next, in a single launch.
    pub fn between(&self, rank: &Rank, stream: &dyn Stream, ended: Option<&Turn>, next: Option<&Turn>) -> Outcome {
        let post = ended.map(|turn| turn.posts).unwrap_or_default();
        let wait = next.map(|turn| turn.awaits).unwrap_or_default();
        self.handoff.queue(rank, stream, post, wait, next.map_or(0, |turn| turn.peer))
    }
}
