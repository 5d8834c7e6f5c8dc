//! Which algorithms can run a collective, and which of them are worth timing. Every rank computes the same.

use super::direct;
use super::limits::Limits;
use super::multicast;
use super::packets::payload_bytes;
use super::variants::{Algorithm, Family};
use crate::backend::DeviceInfo;
use crate::collective::ring::Ring;
use crate::collective::routing;
use crate::collective::shape::Shape;
use crate::error::{Fault, Outcome};
use crate::model::{Algo, Dtype, Memory, Op, Route};
use crate::units::{KIB, MIB};
use serde::{Deserialize, Serialize};

/// Below this, the barriers of the algorithms that send plain data cost more than packets do on any link.
const SMALLEST_FOR_BARRIERS: u64 = 8 * KIB;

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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Choice {
    pub algo: Algo,
    /// The route that all pairs of ranks have.
    pub route: Route,
    pub links: Links,
    /// `None` where no ring may be used: it would have to take unordered links, or was not asked for.
    pub ring: Option<Ring>,
    /// The most blocks to use.
    pub blocks: Option<u32>,
}

/// What the choice depends on, besides the shape.
pub struct Eligibility<'a> {
    pub choice: &'a Choice,
    pub memory: Memory,
    pub devices: &'a [DeviceInfo],
    pub limits: Limits,
}

impl Eligibility<'_> {
    fn obstacle(&self, algorithm: Algorithm, shape: &Shape) -> Option<Fault> {
        let maps_buffers = matches!(algorithm, Algorithm::Direct | Algorithm::Pull);
        let why = match algorithm {
            Algorithm::Packet => return None,
            Algorithm::Multicast if self.choice.algo != Algo::Multicast => "auto times it in a case of its own",
            Algorithm::Multicast => multicast::obstacle(shape, self.memory)?,
            Algorithm::Sentinel if shape.op.reduces() && shape.dtype != Dtype::I32 => return None,
            Algorithm::Sentinel => {
                "only a floating-point reduction has a value to spare as a sentinel; use --algo packet"
            }
            Algorithm::Ring if shape.op == Op::Alltoall => "there is no ring for alltoall; use --algo staged",
            Algorithm::Ring => return self.choice.ring.is_none().then(Links::disorder),
            _ if self.choice.links == Links::Unordered => return Some(Links::disorder()),
            _ if maps_buffers && self.memory != Memory::Device => "peers can map only device memory; use --algo staged",
            _ if maps_buffers && self.choice.route == Route::Host && self.devices.iter().any(DeviceInfo::is_gpu) => {
                "on the host route peers cannot map each other's buffers; use --algo staged"
            }
            _ if maps_buffers && routing::would_clobber(shape) => {
                "in place it would overwrite a peer's input; use --algo staged"
            }
            Algorithm::Pull
                if direct::variants(&self.limits, Family { algorithm, two_shot: false }, shape).is_empty() =>
            {
                "in place it takes only multiples of 16 bytes that fit in the GPU's registers; use --algo direct"
            }
            Algorithm::Direct | Algorithm::Pull | Algorithm::Staged => return None,
        };
        Some(Fault::unsupported(why))
    }

    /// The bounds are wide: they leave out only what no link would make the fastest.
    fn could_win(&self, family: Family, shape: &Shape) -> bool {
        let links = self.choice.links;
        let sent = routing::longest_lane(shape, family.two_shot) * (shape.ranks as u64 - 1);
        // A one-shot allreduce or broadcast sends the whole to every peer, where two shots would send parts.
        let is_wasteful = !family.two_shot && routing::gains_by_two_shots(shape);
        let is_large = shape.size >= SMALLEST_FOR_BARRIERS;
        match family.algorithm {
            Algorithm::Packet | Algorithm::Sentinel => {
                let on_wire = sent * 16 / payload_bytes(family.algorithm);
                on_wire <= if links == Links::Fabric { 2 * MIB } else { 512 * KIB }
                    || links == Links::Unordered && !is_wasteful
            }
            Algorithm::Pull => {
                // On one GPU, the readers of a broadcast find it in the cache, and no link carries it many times.
                let shares_reads = self.choice.route == Route::Local && shape.op == Op::Broadcast;
                // Direct does a reduce-scatter in the very same way.
                links == Links::Fabric
                    && is_large
                    && shape.op != Op::ReduceScatter
                    && (!is_wasteful || sent <= 16 * MIB || shares_reads)
            }
            Algorithm::Direct => links == Links::Fabric && is_large,
            Algorithm::Staged => {
                let has_direct = links == Links::Fabric && self.obstacle(Algorithm::Direct, shape).is_none();
                let has_cheap_broadcast = self.choice.route == Route::Host && shape.op == Op::Broadcast;
                is_large
                    && (!has_direct || shape.size >= MIB)
                    && (!is_wasteful || sent <= 2 * MIB || has_cheap_broadcast)
            }
            Algorithm::Multicast => true,
            Algorithm::Ring => links == Links::Bus && shape.ranks > 2 && shape.size >= 32 * KIB,
        }
    }

    /// The families to time, of which the first is a fair guess. Never empty.
    pub fn families(&self, shape: &Shape) -> Outcome<Vec<Family>> {
        let named = Algorithm::named(self.choice.algo);
        if let Some(obstacle) = named.and_then(|algorithm| self.obstacle(algorithm, shape)) {
            return Err(obstacle);
        }
        let is_allowed = |&algorithm: &Algorithm| {
            named.is_none_or(|named| named == algorithm) && self.obstacle(algorithm, shape).is_none()
        };
        let families: Vec<_> =
            Algorithm::ALL.into_iter().filter(is_allowed).flat_map(|algorithm| Family::of(algorithm, shape)).collect();
        let contenders: Vec<_> = families.iter().copied().filter(|&family| self.could_win(family, shape)).collect();
        Ok(if contenders.is_empty() { families[..1].into() } else { contenders })
    }
}
