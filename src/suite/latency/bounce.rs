//! One-way latency: a message bounces between two ranks, and each round trip is halved.

use crate::backend::Address;
use crate::error::Outcome;
use crate::model::{CaseKey, KeyTemplate, LatencySpec, Order, Packet, Route, Spec};
use crate::rank::{Rank, Rows, Watchdog};
use crate::sampling::load::Load;
use crate::sampling::stamps::{Sampling, flag_region_bytes};
use crate::sampling::stop::{StopRule, slowest_transfer};
use crate::suite::Measure;
use crate::units::{KIB, MIB};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub const FLAG_BYTES: u64 = 8;
/// One block carries the payload, so beyond this the figure would be that block's bandwidth.
pub const MAX_PAYLOAD: u64 = MIB;
const CACHE_LINE: u64 = 128;
const WARM_UP_ROUNDS: u32 = 16;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Message {
    Flag(Order),
    /// Only with the order that `order_of` gives can it run.
    Payload {
        order: Order,
        packet: Packet,
        bytes: u64,
    },
}

/// How round trips are sampled, whether they are of a message or of a read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RoundTrips {
    pub route: Route,
    /// Round trips between two stamps.
    pub batch: u32,
    pub samples: Option<u64>,
    pub time_budget: Duration,
    pub under_load: bool,
}

impl RoundTrips {
    /// A sample is one of the `legs` equal parts of a round trip.
    pub fn sampling(&self, rank: &Rank, legs: u64, probe_work: Duration) -> Outcome<Sampling> {
        let batch = u64::from(self.batch);
        Ok(Sampling {
            rule: StopRule { floor: 20, target: 100_000 / batch, time_budget: self.time_budget }
                .or_exactly(self.samples),
            timekeeper: 0,
            divisor: (legs * batch) as f64,
            batch,
            probe_work,
            load: self.under_load.then(|| Load::new(rank, self.route)).transpose()?,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Latency {
    pub trips: RoundTrips,
    pub message: Message,
    pub delay: Option<Duration>,
}

/// Mirrors kernels/modules/latency.cpp.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct BounceArgs {
    watchdog: Watchdog,
    mine: Address,
    theirs: Address,
    stamps: Address,
    tally: Address,
    sent: u64,
    delay_ticks: u64,
    block: u32,
    peer: u32,
    initiates: u32,
    warm_up: u32,
    samples: u32,
    batch: u32,
    payload_bytes: u32,
    unused: u32,
}

/// Packets need no ordering, and plain data is right only behind a release.
pub fn order_of(packet: Packet) -> Order {
    if packet == Packet::None { Order::AcqRel } else { Order::Relaxed }
}

impl Latency {
    fn key(&self, template: &KeyTemplate) -> CaseKey {
        let (order, packet, size) = match self.message {
            Message::Flag(order) => (order, None, FLAG_BYTES),
            Message::Payload { order, packet, bytes } => (order, Some(packet), bytes),
        };
        let delay_ns = self.delay.map(|delay| delay.as_nanos() as u64);
        let spec =
            LatencySpec { is_read: false, order: Some(order), packet, delay_ns, under_load: self.trips.under_load };
        template.key(Spec::Latency(spec), Some(size))
    }
}

impl Measure for Latency {
    fn keys(&self, template: &KeyTemplate) -> Vec<CaseKey> {
        vec![self.key(template)]
    }

    fn run(&self, rank: &Rank, rows: &Rows) -> Outcome {
        let delay = self.delay.unwrap_or_default();
        let (name, payload, slot_bytes, threads) = match self.message {
            Message::Flag(Order::Relaxed) => ("bounce_relaxed", 0, CACHE_LINE, 1),
            Message::Flag(Order::AcqRel) => ("bounce_ordered", 0, CACHE_LINE, 1),
            Message::Payload { packet, bytes, .. } => {
                let (name, slot_bytes) = match packet {
                    Packet::Ll8 => ("bounce_ll8", 4 * bytes),
                    Packet::Ll16 => ("bounce_ll16", 4 * bytes),
                    Packet::None => ("bounce_data", CACHE_LINE + bytes),
                };
                (name, bytes, slot_bytes.next_multiple_of(CACHE_LINE), bytes.div_ceil(packet.unit_bytes()))
            }
        };
        let kernel = rank.kernel::<BounceArgs>("latency", name)?;
        let region_bytes = flag_region_bytes(self.trips.route).max(slot_bytes);
        let regions = rank.share(region_bytes, self.trips.route)?;
        let me = rank.index();
        let peer = 1 - rank.index();
        let grid = rank.grid(rank.abilities().multiprocessors, threads as u32);

        let sampling = self.trips.sampling(rank, 2, slowest_transfer(16 * payload))?;
        // Slow rounds need little warm-up, and much would take long.
        let warm_up = if delay > Duration::from_micros(100) || payload > 16 * KIB { 2 } else { WARM_UP_ROUNDS };
        rank.extend_timeout((delay + slowest_transfer(4 * payload)) * (warm_up + self.trips.batch + 1))?;
        let mut sent = 0;
        let mut row = sampling.run(rank, self.key(rows.template), |placement| {
            let slot = |side: usize| regions[side] + placement.offset(side, slot_bytes, region_bytes);
            let (warm_up, batch, delay) =
                if placement.is_probe { (0, 1, Duration::ZERO) } else { (warm_up, self.trips.batch, delay) };
            let args = BounceArgs {
                watchdog: rank.watchdog(),
                mine: slot(me),
                theirs: slot(peer),
                stamps: placement.stamps,
                tally: rank.tally(),
                sent,
                delay_ticks: rank.ticks(delay),
                block: placement.block(rank),
                peer: peer as u32,
                initiates: (me == 0).into(),
                warm_up,
                samples: placement.samples,
                batch,
                payload_bytes: payload as u32,
                unused: 0,
            };
            sent += u64::from(warm_up) + u64::from(placement.samples) * u64::from(batch) + 1;
            kernel.launch(&*rank.stream, grid, &args)
        })?;
        row.details.bytes_verified = Some(2 * sent * if payload > 0 { payload } else { FLAG_BYTES });
        rows.deliver(row);
        Ok(())
    }
}
