//! Signal/wait throughput: rank 0 signals, and rank 1 consumes each signal with one wait.

use crate::backend::Address;
use crate::error::Outcome;
use crate::model::{CaseKey, KeyTemplate, Order, Route, SignalSpec, Spec};
use crate::rank::{Rank, Rows, Watchdog};
use crate::sampling::stamps::{Sampling, flag_region_bytes};
use crate::sampling::stop::StopRule;
use crate::suite::Measure;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub const MAX_WINDOW: u32 = 4096;
pub const MAX_CHANNELS: u32 = 256;
const CHANNEL_STRIDE: u64 = 128;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signal {
    pub route: Route,
    pub order: Order,
    pub window: u32,
    pub channels: u32,
    pub samples: Option<u64>,
    pub time_budget: Duration,
}

/// Mirrors kernels/modules/signal.cpp.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SignalArgs {
    watchdog: Watchdog,
    mine: Address,
    theirs: Address,
    stamps: Address,
    tally: Address,
    block: u32,
    peer: u32,
    samples: u32,
    batch: u32,
    window: u32,
    channels: u32,
    sent: u64,
}

impl Signal {
    fn key(&self, template: &KeyTemplate) -> CaseKey {
        let spec = SignalSpec { order: Some(self.order), window: Some(self.window), channels: Some(self.channels) };
        template.key(Spec::Signal(spec), None)
    }
}

impl Measure for Signal {
    fn keys(&self, template: &KeyTemplate) -> Vec<CaseKey> {
        vec![self.key(template)]
    }

    fn run(&self, rank: &Rank, rows: &Rows) -> Outcome {
        let me = rank.index();
        let peer = 1 - rank.index();
        let ordering = if self.order == Order::Relaxed { "relaxed" } else { "ordered" };
        let kernel = rank.kernel::<SignalArgs>("signal", &format!("{}_{ordering}", ["signal", "consume"][me]))?;
        let region_bytes = flag_region_bytes(self.route);
        let slot_bytes = CHANNEL_STRIDE * u64::from(self.channels);
        let regions = rank.share(region_bytes, self.route)?;
        let grid = rank.grid(rank.abilities().multiprocessors, self.channels);

        // Several windows long, so that catching up on signals already sent cannot pass for throughput.
        let rounds = (8 * self.window).max(32);
        let batch = u64::from(rounds) * u64::from(self.channels);
        let rule = StopRule { floor: 10, target: 2000, time_budget: self.time_budget };
        let sampling = Sampling {
            rule: rule.or_exactly(self.samples),
            timekeeper: 1,
            divisor: batch as f64,
            batch,
            probe_work: Duration::ZERO,
            load: None,
        };
        let mut sent = 0;
        let row = sampling.run(rank, self.key(rows.template), |placement| {
            let slot = |side: usize| regions[side] + placement.offset(side, slot_bytes, region_bytes);
            let args = SignalArgs {
                watchdog: rank.watchdog(),
                mine: slot(me),
                theirs: slot(peer),
                stamps: placement.stamps,
                tally: rank.tally(),
                block: placement.block(rank),
                peer: peer as u32,
                samples: placement.samples,
                batch: if placement.is_probe { 1 } else { rounds },
                window: self.window,
                channels: self.channels,
                sent,
            };
            sent += u64::from(args.samples + 1) * u64::from(args.batch);
            kernel.launch(&*rank.stream, grid, &args)
        })?;
        rows.deliver(row);
        Ok(())
    }
}
