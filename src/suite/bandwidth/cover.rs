//! Cover traffic: untimed copies after a transfer that ends early, so that slower ones contend with it to their end.

use super::round::{Flow, Round};

/// A transfer is not covered for a shorter time than this share of its own.
const LEAST_SHARE: f64 = 0.02;
/// Cover that ends before this share of the slowest transfer's time is noted in the rows.
const NOTED_SHARE: f64 = 0.9;
const GRANULE: u64 = 256;

/// What each flow must move after its timed bytes to last as long as the slowest, in multiples of those bytes.
pub struct Cover(Vec<f64>);

impl Cover {
    /// `times` are each flow's in the pass before.
    pub fn after(round: &Round, times: &[f64]) -> Self {
        let slowest = times.iter().copied().fold(0.0, f64::max);
        let share = |(index, flow): (usize, &Flow)| {
            // The two copies of one kernel take the same steps.
            let leader = round.flows.iter().position(|other| round.has_two_way_kernel() && other.mover == flow.mover);
            Some(slowest / times[leader.unwrap_or(index)] - 1.0).filter(|&share| share > LEAST_SHARE).unwrap_or(0.0)
        };
        Self(round.flows.iter().enumerate().map(share).collect())
    }

    /// How long the slowest flow takes, in multiples of the fastest.
    fn span(&self) -> f64 {
        1.0 + self.0.iter().copied().fold(0.0, f64::max)
    }

    /// The most timed copies that leave room for their cover, in a target of that many slots.
    pub fn largest_batch(&self, slots: u64) -> u64 {
        (slots as f64 / self.span()) as u64
    }

    /// For each flow, as far as it fits in `room_bytes`.
    pub fn bytes(&self, timed_bytes: u64, room_bytes: u64) -> Vec<u64> {
        self.0.iter().map(|share| ((share * timed_bytes as f64) as u64).min(room_bytes) / GRANULE * GRANULE).collect()
    }

    /// For the rows of the slower flows, if the cover of a `batch` was cut short to fit in `slots`.
    pub fn shortfall(&self, flow: usize, batch: u64, slots: u64) -> Option<String> {
        let contended = slots as f64 / batch as f64 * (1.0 + self.0[flow]) / self.span();
        let why = "faster transfers had no memory for more data, and ended before this one, which may flatter it";
        (contended < NOTED_SHARE).then(|| why.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Engine, Pattern};

    fn cover(times: [f64; 4]) -> Cover {
        Cover::after(&Round::all(Pattern::HostAll, 4, Engine::Copy, None, None, 1024)[0], &times)
    }

    #[test]
    fn faster_flows_are_covered_until_the_slowest_ends_or_the_room_does() {
        assert_eq!(cover([100.0, 50.0, 99.0, 1.0]).bytes(1024, 16 * 1024), [0, 1024, 0, 16 * 1024]);
    }

    #[test]
    fn a_batch_shrinks_to_leave_room_and_only_the_flows_that_outlast_the_cover_are_noted() {
        let cover = cover([100.0, 25.0, 25.0, 50.0]);
        assert_eq!(cover.largest_batch(20), 5);
        let noted = |batch, slots| [0, 1, 2, 3].map(|flow| cover.shortfall(flow, batch, slots).is_some());
        assert_eq!(noted(5, 20), [false; 4]);
        assert_eq!(noted(1, 3), [true, false, false, false]);
    }
}
