//! The round trip of a read: rank 0 follows a chain of dependent loads through rank 1's memory.

use super::bounce::{FLAG_BYTES, RoundTrips};
use crate::backend::Address;
use crate::error::Outcome;
use crate::model::{CaseKey, KeyTemplate, LatencySpec, Spec};
use crate::rank::{Pattern, Rank, Rows};
use crate::sampling::stamps::flag_region_bytes;
use crate::suite::Measure;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const OWNER: usize = 1;
const WARM_UP_READS: u32 = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadLatency(pub RoundTrips);

/// Mirrors kernels/modules/chase.cpp.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ChaseArgs {
    region: Address,
    stamps: Address,
    tally: Address,
    seed: u32,
    owner: u32,
    value_mask: u32,
    word_mask: u32,
    block: u32,
    path: u32,
    warm_up: u32,
    samples: u32,
    batch: u32,
    unused: u32,
}

impl ReadLatency {
    fn key(&self, template: &KeyTemplate) -> CaseKey {
        let spec = LatencySpec { is_read: true, under_load: self.0.under_load, ..LatencySpec::default() };
        template.key(Spec::Latency(spec), Some(FLAG_BYTES))
    }
}

impl Measure for ReadLatency {
    fn keys(&self, template: &KeyTemplate) -> Vec<CaseKey> {
        vec![self.key(template)]
    }

    fn run(&self, rank: &Rank, rows: &Rows) -> Outcome {
        let Self(trips) = self;
        let kernel = rank.kernel::<ChaseArgs>("chase", "chase")?;
        let bytes = flag_region_bytes(trips.route);
        let owns = rank.index() == OWNER;
        let region = rank.share(if owns { bytes } else { 0 }, trips.route)?[OWNER];
        let pattern = Pattern::words(bytes, OWNER, 1);
        if owns {
            rank.fill(region, &pattern)?;
            rank.finish()?;
        }
        let sampling = trips.sampling(rank, 1, Duration::ZERO)?;
        let mut launches = 0;
        let row = sampling.run(rank, self.key(rows.template), |placement| {
            launches += 1;
            let args = ChaseArgs {
                region,
                stamps: placement.stamps,
                tally: rank.tally(),
                seed: pattern.seed,
                owner: OWNER as u32,
                value_mask: pattern.values.mask,
                word_mask: (bytes / 8 - 1) as u32,
                block: placement.block(rank),
                path: launches,
                warm_up: WARM_UP_READS,
                samples: placement.samples,
                batch: trips.batch,
                unused: 0,
            };
            if owns {
                Ok(())
            } else {
                kernel.launch(&*rank.stream, rank.grid(rank.abilities().multiprocessors, 1), &args)
            }
        })?;
        rows.deliver(row);
        Ok(())
    }
}
