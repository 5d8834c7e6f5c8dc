//! The memory through which ranks signal and send: on each rank, the barriers' counters and then a mailbox.

use super::args::MAX_RANKS;
use super::limits::MAX_BLOCKS;
use crate::backend::{Address, Purpose};
use crate::error::Outcome;
use crate::model::{Hop, Route};
use crate::rank::Rank;
use crate::units::{KIB, MIB};
use bytemuck::{Pod, Zeroable};

/// A row of counters for each block.
const ROW_BYTES: u64 = 8 * MAX_RANKS as u64;
const COUNTER_BYTES: u64 = ROW_BYTES * MAX_BLOCKS as u64;
const SMALLEST: u64 = 64 * KIB;
const LARGEST_PER_PEER: u64 = 8 * MIB;
/// For all ranks together: half of the /dev/shm that Docker gives by default.
const LARGEST_ON_HOST: u64 = 32 * MIB;

/// Mirrors kernels/include/rank_barrier.h.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct PeerCounters {
    signal: Address,
    wait: Address,
}

pub struct Mailboxes {
    /// Each rank's counters, or 0 where this rank has not mapped them.
    regions: Vec<Address>,
    me: usize,
    /// The size of each mailbox.
    pub bytes: u64,
    pub on_host: bool,
}

impl Mailboxes {
    /// Those that these connections need, for operations of up to `largest` bytes: in device memory, in host memory, or
    /// for a ring with hops of both kinds in both.
    pub fn connecting(rank: &Rank, connections: &[Hop], largest: u64) -> Outcome<Vec<Self>> {
        let me = rank.index();
        let mut all = Vec::new();
        for on_host in [false, true] {
            let hops = || connections.iter().filter(|hop| (hop.route == Route::Host) == on_host);
            let own = hops().filter(|hop| hop.from == me || hop.to == me);
            let peers: Vec<_> = own.map(|hop| if hop.from == me { hop.to } else { hop.from }).collect();
            if hops().next().is_some() {
                all.push(Self::new(rank, on_host, largest, &peers)?);
            }
        }
        Ok(all)
    }

    /// As large as `largest` can use, within what the route can spare. In device memory, only those of `peers` are mapped.
    fn new(rank: &Rank, on_host: bool, largest: u64, peers: &[usize]) -> Outcome<Self> {
        let ranks = rank.count() as u64;
        let room = if on_host {
            (rank.shared_host_room()? / 2).min(LARGEST_ON_HOST / ranks)
        } else {
            (rank.room(Purpose::Shared)? / 8).min(LARGEST_PER_PEER * ranks)
        };
        // Packets double the data, and have two buffers for each sender.
        let bytes = room.min(largest.saturating_mul(4 * ranks.next_power_of_two())).max(SMALLEST) / KIB * KIB;
        let regions = if on_host {
            rank.share(COUNTER_BYTES + bytes, Route::Host)?
        } else {
            let offered = if peers.is_empty() { 0 } else { COUNTER_BYTES + bytes };
            rank.share_with(offered, |peer| peers.contains(&peer))?
        };
        Ok(Self { regions, me: rank.index(), bytes, on_host })
    }

    pub fn of(&self, rank: usize) -> Address {
        self.regions[rank] + COUNTER_BYTES
    }

    pub fn counters(&self, peer: usize) -> PeerCounters {
        PeerCounters { signal: self.regions[peer] + 8 * self.me as u64, wait: self.regions[self.me] + 8 * peer as u64 }
    }

    /// Zeroes this rank's counters for `blocks`, and fills the first `bytes` of its mailbox with `word`.
    pub fn reset(&self, rank: &Rank, blocks: u32, bytes: u64, word: u32) -> Outcome {
        if self.regions[self.me] == 0 {
            return Ok(());
        }
        rank.set(self.regions[self.me], ROW_BYTES * u64::from(blocks), 0)?;
        rank.set(self.of(self.me), bytes, word)
    }
}
