//! The times of single operations, from the clock stamp that each takes as it begins.

use crate::backend::Address;
use crate::error::Outcome;
use crate::model::Samples;
use crate::rank::Rank;
use num_integer::gcd;

/// The first operations of a batch also wait for ranks that left the gate later.
const SETTLING: usize = 2;

#[derive(Default)]
pub struct Singles {
    /// This rank's times since the last `gather`, in nanoseconds.
    pending: Vec<u64>,
    /// The greatest common divisor of this rank's intervals, which is the step of its clock in ticks.
    step_ticks: u64,
    pub slowest: Samples,
}

impl Singles {
    /// Notes the time from each operation's stamp to the next one's. A batch of one took `batch_ns` by the timers.
    pub fn note(&mut self, rank: &Rank, stamps: Address, operations: u32, batch_ns: f64) -> Outcome {
        if operations == 1 {
            self.pending.push(batch_ns as u64);
            return Ok(());
        }
        let stamps = rank.read_words(stamps, operations as usize)?;
        for pair in stamps.windows(2).skip(SETTLING.min(stamps.len() - 2)) {
            let ticks = pair[1].saturating_sub(pair[0]);
            self.step_ticks = gcd(self.step_ticks, ticks);
            self.pending.push((ticks as f64 * rank.ns_per_tick()).round() as u64);
        }
        Ok(())
    }

    /// The step of the coarsest clock among the ranks, if stamps were taken.
    pub fn resolution_ns(&self, rank: &Rank) -> Outcome<Option<f64>> {
        let steps = rank.group.all_gather(&(self.step_ticks as f64 * rank.ns_per_tick()))?;
        Ok(steps.into_iter().reduce(f64::max).filter(|&step| step > 0.0))
    }

    /// Records each pending operation's time on its slowest rank.
    pub fn gather(&mut self, rank: &Rank) -> Outcome {
        let slowest_of = |all: Vec<Vec<u64>>| {
            all.into_iter().reduce(|one, other| one.into_iter().zip(other).map(|(one, other)| one.max(other)).collect())
        };
        let slowest = rank.group.reduce(&std::mem::take(&mut self.pending), slowest_of)?;
        slowest.into_iter().flatten().for_each(|ns| self.slowest.record(ns as f64));
        Ok(())
    }
}
