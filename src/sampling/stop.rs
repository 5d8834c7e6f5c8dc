//! When to stop sampling. Samples are taken in waves, between which rank 0 tells the others whether to go on.

use crate::error::Outcome;
use crate::rank::Rank;
use std::time::{Duration, Instant};

/// Short enough for prompt progress and deadlines, and long enough that the broadcast between waves costs little.
pub const WAVE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub struct StopRule {
    /// The least number of samples, however long they take.
    pub floor: u64,
    pub target: u64,
    /// After this, no more than the floor is taken.
    pub time_budget: Duration,
}

impl StopRule {
    /// A count that the user gave is taken in full.
    pub fn or_exactly(self, samples: Option<u64>) -> Self {
        samples.map_or(self, |samples| Self { floor: samples, target: samples, ..self })
    }

    /// How many samples to take next, or 0 to stop.
    fn next_wave(&self, taken: u64, elapsed: Duration, longest: Duration) -> u64 {
        if taken == 0 {
            return 1;
        }
        let fitting = |time: Duration| (time.as_secs_f64() * taken as f64 / elapsed.as_secs_f64()) as u64;
        let by_time = fitting(self.time_budget.saturating_sub(elapsed)).min(self.target.saturating_sub(taken));
        by_time.max(self.floor.saturating_sub(taken)).min(fitting(longest).max(1))
    }

    /// Calls `take` with the most samples that it should take, until the rule is met by rank 0's clock. It says how
    /// many it took.
    pub fn run(&self, rank: &Rank, take: impl FnMut(u64) -> Outcome<u64>) -> Outcome {
        self.run_in_waves(rank, WAVE, take)
    }

    /// The same, with waves that may take as long as `longest`.
    pub fn run_in_waves(&self, rank: &Rank, longest: Duration, mut take: impl FnMut(u64) -> Outcome<u64>) -> Outcome {
        let began = Instant::now();
        let mut taken = 0;
        loop {
            match rank.group.broadcast(0, self.next_wave(taken, began.elapsed(), longest))? {
                0 => {
                    log::debug!("took {taken} samples in {:?}, under {self:?}", began.elapsed());
                    return Ok(());
                }
                wave => taken += take(wave)?,
            }
        }
    }
}

/// How long moving this much may take on a very slow link.
pub fn slowest_transfer(bytes: u64) -> Duration {
    const BYTES_PER_SECOND: f64 = 200e6;
    Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: StopRule = StopRule { floor: 10, target: 1000, time_budget: Duration::from_secs(1) };

    fn samples_taken(rule: StopRule, each: Duration) -> u64 {
        let mut taken = 0;
        while let wave @ 1.. = rule.next_wave(taken, each * taken as u32, WAVE) {
            taken += wave;
        }
        taken
    }

    #[test]
    fn a_fast_link_reaches_the_target_and_a_slow_one_the_time_budget_or_the_floor() {
        assert_eq!(samples_taken(RULE, Duration::from_micros(1)), 1000);
        assert!((99..=100).contains(&samples_taken(RULE, Duration::from_millis(10))));
        assert_eq!(samples_taken(RULE, Duration::from_secs(1)), 10);
    }

    #[test]
    fn a_count_from_the_user_ignores_the_time_budget() {
        assert_eq!(samples_taken(RULE.or_exactly(Some(77)), Duration::from_secs(1)), 77);
    }
}
