//! Our algorithms, their forms, and what else decides how a size is run.

use crate::collective::routing;
use crate::collective::shape::Shape;
use crate::model::Algo;

/// Tiles and chunks are multiples of this: what a warp moves in one instruction.
pub const ROW_BYTES: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Algorithm {
    Direct,
    Staged,
    Pull,
    Ring,
    Sentinel,
    Packet,
    Multicast,
}

impl Algorithm {
    /// Those that cope best with any size come first.
    pub const ALL: [Self; 7] =
        [Self::Direct, Self::Staged, Self::Pull, Self::Ring, Self::Sentinel, Self::Packet, Self::Multicast];

    /// `None` leaves the choice open.
    pub fn named(algo: Algo) -> Option<Self> {
        match algo {
            Algo::Packet => Some(Self::Packet),
            Algo::Sentinel => Some(Self::Sentinel),
            Algo::Pull => Some(Self::Pull),
            Algo::Direct => Some(Self::Direct),
            Algo::Staged => Some(Self::Staged),
            Algo::Ring => Some(Self::Ring),
            Algo::Multicast => Some(Self::Multicast),
            Algo::Auto | Algo::Ccl | Algo::Plan => None,
        }
    }
}

/// An algorithm in one of its forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Family {
    pub algorithm: Algorithm,
    /// An allreduce or broadcast that first scatters parts, and then gathers them.
    pub two_shot: bool,
}

impl Family {
    pub fn of(algorithm: Algorithm, shape: &Shape) -> Vec<Self> {
        let has_both = matches!(algorithm, Algorithm::Packet | Algorithm::Sentinel | Algorithm::Staged);
        let forms = if has_both && routing::gains_by_two_shots(shape) { &[true, false][..] } else { &[false] };
        forms.iter().map(|&two_shot| Self { algorithm, two_shot }).collect()
    }
}

/// All that decides how a size is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub family: Family,
    pub blocks: u32,
    pub threads: u32,
    /// What a block moves at a time from one source: a tile of direct and pull, or a chunk of staged and ring.
    pub tile_bytes: u64,
    /// Blocks claim their tiles as they go, and do not take them in turn.
    pub claims_tiles: bool,
    /// A rank fetches its input into the cache while it waits for its peers.
    pub prefetches: bool,
    /// Direct lets the next launch start only once it has released its writes.
    pub launches_late: bool,
    /// A pull that reduces has one round of loads for each thread, and so a shorter kernel.
    pub pulls_once: bool,
    /// A pipeline sends a step's new chunks before it waits for those of the step before, and not beside reading them.
    pub sends_first: bool,
    /// Every rank's grid is wide enough that no thread has two packets of a lane.
    pub has_thread_per_packet: bool,
}

impl Variant {
    /// A grid, with every option off.
    pub fn new(family: Family, blocks: u32, threads: u32) -> Self {
        Self {
            family,
            blocks,
            threads,
            tile_bytes: 0,
            claims_tiles: false,
            prefetches: false,
            launches_late: false,
            pulls_once: false,
            sends_first: false,
            has_thread_per_packet: false,
        }
    }
}
