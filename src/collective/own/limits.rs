//! What grids every rank's device has room for. All ranks compute the same, from facts that all of them have.

use super::variants::{Family, Variant};
use crate::backend::DeviceInfo;

pub const MAX_BLOCKS: u32 = 1024;
const MAX_THREADS: u64 = 1024;
/// A narrower block still takes a whole wave, and one of as few as 16 places for blocks in a multiprocessor.
const LEAST_ROOM_THREADS: u64 = 64;

pub struct Limits {
    shares: Vec<Share>,
    most_blocks: u64,
    /// One for each multiprocessor that a rank has to itself.
    pub usual_blocks: u64,
    /// The most threads that every rank's blocks can have.
    pub narrowest_block: u64,
    widest_block: u64,
    /// A rank's share of the last-level cache.
    pub cache_bytes: u64,
}

/// One rank's share of its device.
struct Share {
    resident_threads: u64,
    block_width: u64,
}

impl Limits {
    /// `blocks` is the user's limit.
    pub fn new(devices: &[DeviceInfo], blocks: Option<u32>) -> Self {
        let sharing = |device: &DeviceInfo| devices.iter().filter(|other| other.is(device)).count() as u64;
        let share = |device: &DeviceInfo| Share {
            resident_threads: u64::from(device.abilities.resident_threads) / sharing(device),
            block_width: device.abilities.block_width.into(),
        };
        let multiprocessors = devices.iter().map(|device| device.abilities.multiprocessors).fold(MAX_BLOCKS, u32::min);
        let most_blocks = u64::from(blocks.unwrap_or(multiprocessors));
        let widths = || devices.iter().map(|device| u64::from(device.abilities.block_width));
        let most_sharing = devices.iter().map(sharing).max().unwrap_or(1);
        Self {
            shares: devices.iter().map(share).collect(),
            most_blocks,
            usual_blocks: blocks.map_or((most_blocks / most_sharing).max(1), u64::from),
            narrowest_block: widths().min().unwrap_or(1),
            widest_block: widths().max().unwrap_or(1),
            cache_bytes: devices.iter().map(|device| device.abilities.cache_bytes / sharing(device)).min().unwrap_or(0),
        }
    }

    /// Blocks that wait for each other must all be resident, on the smallest device and beside the other ranks on it.
    fn resident_blocks(&self, threads: u64) -> u64 {
        let blocks = |share: &Share| share.resident_threads / threads.max(LEAST_ROOM_THREADS).min(share.block_width);
        self.shares.iter().map(blocks).min().unwrap_or(0)
    }

    /// Whether the next launch may start at once: two launches of every rank are then resident.
    pub fn next_launch_fits(&self, variant: &Variant) -> bool {
        !variant.launches_late && 2 * u64::from(variant.blocks) <= self.resident_blocks(variant.threads.into())
    }

    /// Up to `wanted` blocks, in one of `parts` equal parts of the room.
    pub fn grid(&self, family: Family, wanted: u64, threads: u64, parts: u64) -> Variant {
        let blocks = wanted.min(self.resident_blocks(threads) / parts).min(self.most_blocks).max(1);
        Variant::new(family, blocks as u32, threads.min(self.widest_block) as u32)
    }

    /// The width of block that spreads `items` over the usual number of blocks, and then twice, half and four times
    /// that. Narrow blocks have more of the memory system to themselves, and wide ones are fewer to launch.
    pub fn widths(&self, items: u64, narrowest: u64) -> [u64; 4] {
        let usual = items.div_ceil(self.usual_blocks).next_power_of_two().clamp(narrowest, MAX_THREADS);
        [usual, usual * 2, usual / 2, usual * 4].map(|threads| threads.clamp(narrowest, MAX_THREADS))
    }
}
