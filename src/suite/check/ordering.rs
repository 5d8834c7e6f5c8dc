//! Data and then its flag, between two running kernels, for as many rounds as fit a short time.

use super::task::{Deadlines, Passed, RECEIVER, SENDER, Trial, fewest_multiprocessors, offer, traffic};
use crate::backend::Address;
use crate::error::{Fault, Outcome};
use crate::model::Corruption;
use crate::rank::{Kernel, KernelReport, Rank, Watchdog};
use crate::units;
use bytemuck::{Pod, Zeroable};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

const CACHE_LINE: u32 = 128;
const PAYLOAD_BYTES: u32 = 8 << 10;
/// Packets take twice their payload.
const CHANNEL_BYTES: u32 = CACHE_LINE + 2 * PAYLOAD_BYTES;
const MOST_CHANNELS: u32 = 4;
/// Each launch has this many times the rounds of the one before.
const GROWTH: u32 = 4;
const LONGEST_LAUNCH: u32 = 4096;
/// The first flag is polled only after its writer has finished, so a short wait tells whether it was lost.
const FIRST_WAIT: Duration = Duration::from_millis(20);

/// Mirrors kernels/modules/ordering.cpp.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct OrderingArgs {
    watchdog: Watchdog,
    channels: Address,
    receipts: Address,
    tally: Address,
    first_round: u32,
    last_round: u32,
    channel_bytes: u32,
    payload_bytes: u32,
    peer: u32,
    in_packets: u32,
}

pub struct OrderingTest {
    kernel: Kernel<OrderingArgs>,
    receipts: Address,
    channel_count: u32,
}

impl OrderingTest {
    pub fn prepare(rank: &Rank, deadlines: Deadlines) -> Outcome<Self> {
        let kernel =
            rank.kernel("ordering", if rank.index() == SENDER { "ordering_write" } else { "ordering_read" })?;
        let receipts = offer(rank, SENDER, (MOST_CHANNELS * CACHE_LINE).into(), rank.control_route(), deadlines)?;
        // Half, since both kernels may have to fit on one GPU.
        Ok(Self { kernel, receipts, channel_count: (fewest_multiprocessors(rank) / 2).clamp(1, MOST_CHANNELS) })
    }

    /// `channels` is memory of the receiver. A failed test may leave the abort word set, so it comes last.
    pub fn run(&self, rank: &Rank, channels: Address, in_packets: bool, time_budget: Duration) -> Outcome<Trial> {
        let launch = |rounds: RangeInclusive<u32>, watchdog| {
            let args = OrderingArgs {
                watchdog,
                channels,
                receipts: self.receipts,
                tally: rank.tally(),
                first_round: *rounds.start(),
                last_round: *rounds.end(),
                channel_bytes: CHANNEL_BYTES,
                payload_bytes: PAYLOAD_BYTES,
                peer: 1 - rank.index() as u32,
                in_packets: in_packets.into(),
            };
            self.kernel.launch(&*rank.stream, rank.grid(self.channel_count, PAYLOAD_BYTES / 16), &args)?;
            rank.inspect()
        };
        if rank.index() == RECEIVER {
            rank.set(channels, (self.channel_count * CHANNEL_BYTES).into(), 0)?;
            rank.finish()?;
        }
        rank.step(&format!("exchange data and flags with {}", rank.group.name(1 - rank.index())));
        let mut seen = KernelReport::default();
        for turn in [SENDER, RECEIVER] {
            rank.group.barrier()?;
            if rank.index() == turn {
                seen = launch(1..=1, rank.watchdog_for(FIRST_WAIT))?;
            }
        }
        let mut done = 1;
        let mut batch = GROWTH;
        let began = Instant::now();
        loop {
            // Processes that take turns on one GPU use the time up in a few rounds.
            let has_time = done == 1 || began.elapsed() * GROWTH < time_budget;
            let all = rank.group.all_gather(&(seen, has_time && batch <= LONGEST_LAUNCH))?;
            if let Some(corruption) = all[RECEIVER].0.corruption {
                return Ok(Err(wrong_data(rank, done, corruption)));
            }
            if all.iter().any(|(seen, _)| seen.awaited.is_some()) {
                return lost_flag(rank, done);
            }
            if !all[SENDER].1 {
                return Ok(Ok(self.passed(done, in_packets)));
            }
            seen = launch(done + 1..=done + batch, rank.watchdog())?;
            done += batch;
            batch *= GROWTH;
        }
    }

    fn passed(&self, rounds: u32, in_packets: bool) -> Passed {
        let messages = u64::from(rounds * self.channel_count);
        let form = if in_packets { "in packets" } else { "and then a flag" };
        let note = format!("{messages} rounds of {} {form}", units::size(PAYLOAD_BYTES.into()));
        Passed { bytes: messages * u64::from(PAYLOAD_BYTES), note: Some(note) }
    }
}

fn wrong_data(rank: &Rank, rounds: u32, corruption: Corruption) -> Fault {
    let is_stale = (corruption.actual as u32).wrapping_add(2) == corruption.expected as u32;
    let what = if is_stale { "were overtaken by their flag, so stale data was read" } else { "arrived wrong" };
    let reason = format!("{} {what}: by round {rounds}, {corruption}", traffic(rank, "writes"));
    Fault::corrupt(reason, corruption)
}

/// A flag that is lost after the first round has cost a whole timeout, and so ends the case as a stall.
fn lost_flag(rank: &Rank, rounds: u32) -> Outcome<Trial> {
    if rounds == 1 {
        return Ok(Err(Fault::timeout(format!("{} never arrived", traffic(rank, "writes")))));
    }
    let waited = units::duration(rank.group.timeout());
    let reason = format!("{} stopped arriving by round {rounds}: no flag for {waited}", traffic(rank, "writes"));
    Err(rank.group.abort(Fault::timeout(reason)))
}
