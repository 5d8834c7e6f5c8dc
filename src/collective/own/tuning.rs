//! Choosing the algorithm and its grid. Every rank computes the same from the same facts.

use super::super::routing;
use super::super::shape::Shape;
use crate::backend::DeviceInfo;
use crate::error::{Fault, Outcome};
use crate::model::{Algo, Memory, Route};
use crate::units::KIB;
use serde::{Deserialize, Serialize};

pub const MAX_BLOCKS: u32 = 1024;
const MOST_THREADS: u64 = 512;
const FEWEST_THREADS: u64 = 128;

/// The worst of the links among the ranks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Links {
    /// NVLink, xGMI or one GPU's own memory: reads are as good as writes.
    Fabric,
    /// PCIe or host memory: writes are faster than reads.
    Bus,
    /// PCIe to a GPU on which a flag can overtake the data before it.
    Unordered,
}

impl Links {
    /// Why data followed by a flag is not sent over unordered links.
    pub fn disorder() -> Fault {
        Fault::unsupported("over PCIe these GPUs keep data and its flag in order only within a packet")
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Choice {
    pub algo: Algo,
    pub route: Route,
    pub links: Links,
    /// The most blocks to use.
    pub blocks: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Algorithm {
    Packet,
    Direct,
    Staged,
}

#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub algorithm: Algorithm,
    pub two_steps: bool,
    pub blocks: u32,
    pub threads: u32,
    pub dependent_launch: bool,
}

/// One round of loads for a whole block.
pub fn tile_bytes(shape: &Shape) -> u64 {
    MOST_THREADS * if shape.op.reduces() { 32 } else { 64 }
}

/// Blocks that wait for each other must all be resident, on the smallest device and beside the other ranks on it.
fn resident_blocks(devices: &[DeviceInfo], threads: u64) -> u64 {
    let on = |device: &DeviceInfo| {
        let abilities = &device.abilities;
        let sharing = devices.iter().filter(|other| other.is(device)).count();
        u64::from(abilities.resident_threads) / threads.min(abilities.block_width.into()) / sharing as u64
    };
    devices.iter().map(on).min().unwrap_or(0)
}

impl Choice {
    /// Packets double the bytes on the wire, and win until that costs more than the meetings that they save.
    fn packets_pay(&self, shape: &Shape, two_steps: bool) -> bool {
        let most = if self.links == Links::Fabric { 768 * KIB } else { 32 * KIB };
        routing::longest_lane(shape, two_steps) * (shape.ranks as u64 - 1) <= most
    }

    fn obstacle_to_direct(&self, shape: &Shape, memory: Memory, devices: &[DeviceInfo]) -> Option<&'static str> {
        if memory != Memory::Device {
            Some("peers can map only device memory")
        } else if self.route == Route::Host && devices.iter().any(DeviceInfo::is_gpu) {
            Some("on the host route peers cannot map each other's buffers")
        } else {
            routing::direct_would_clobber(shape).then_some("in place it would overwrite a peer's input")
        }
    }

    fn algorithm(&self, shape: &Shape, memory: Memory, devices: &[DeviceInfo]) -> Outcome<Algorithm> {
        let obstacle = self.obstacle_to_direct(shape, memory, devices);
        match self.algo {
            Algo::Packet => Ok(Algorithm::Packet),
            Algo::Direct | Algo::Staged if self.links == Links::Unordered => Err(Links::disorder()),
            Algo::Staged => Ok(Algorithm::Staged),
            Algo::Direct => obstacle
                .map_or(Ok(Algorithm::Direct), |why| Err(Fault::unsupported(format!("{why}; use --algo staged")))),
            _ if self.links == Links::Unordered || self.packets_pay(shape, false) => Ok(Algorithm::Packet),
            _ if self.links == Links::Fabric && obstacle.is_none() => Ok(Algorithm::Direct),
            _ => Ok(Algorithm::Staged),
        }
    }

    fn most_blocks(&self, devices: &[DeviceInfo]) -> u64 {
        let by_default = devices.iter().map(|device| device.abilities.multiprocessors).fold(MAX_BLOCKS, u32::min);
        resident_blocks(devices, MOST_THREADS).min(self.blocks.unwrap_or(by_default).into()).max(1)
    }

    pub fn tune(&self, shape: &Shape, memory: Memory, devices: &[DeviceInfo]) -> Outcome<Tuning> {
        let algorithm = self.algorithm(shape, memory, devices)?;
        let two_steps =
            algorithm != Algorithm::Direct && routing::gains_by_two_steps(shape) && !self.packets_pay(shape, false);
        let lane = routing::longest_lane(shape, two_steps);
        let most_blocks = self.most_blocks(devices);
        let (threads, wanted_blocks) = match algorithm {
            // Many narrow blocks start sooner, and have more of the memory system to themselves.
            Algorithm::Packet => {
                let threads = lane.div_ceil(8 * most_blocks).next_power_of_two().clamp(FEWEST_THREADS, MOST_THREADS);
                // Half of the room is left for the next launch to start in.
                (threads, lane.div_ceil(8 * threads).min(resident_blocks(devices, threads) / 2).max(1))
            }
            // Every block pays for a fence at system scope, so these are few and wide.
            Algorithm::Staged => (MOST_THREADS, lane.div_ceil(tile_bytes(shape))),
            Algorithm::Direct => {
                let tiles = routing::most_moved(shape).div_ceil(tile_bytes(shape));
                // For little work, half the blocks do as well and leave room for the next launch to start.
                (MOST_THREADS, if tiles <= 2 * most_blocks { tiles.min(most_blocks.div_ceil(2)) } else { tiles })
            }
        };
        let blocks = wanted_blocks.min(most_blocks);
        let dependent_launch = match algorithm {
            Algorithm::Packet => 2 * blocks <= resident_blocks(devices, threads),
            Algorithm::Direct => true,
            Algorithm::Staged => false,
        };
        Ok(Tuning { algorithm, two_steps, blocks: blocks as u32, threads: threads as u32, dependent_launch })
    }
}
