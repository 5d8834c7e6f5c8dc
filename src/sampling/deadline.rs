//! How long a pass may take beyond `--timeout`, judged by the last operation that was timed.

use crate::sampling::stop::slowest_transfer;
use std::time::Duration;

/// Over the expected time. Another algorithm, or a larger size, can be several times slower for each byte.
const MARGIN: f64 = 8.0;
/// A busy host can hold up even a short pass for this long.
const HOST_STALL: Duration = Duration::from_secs(2);
/// More ranks than this span nodes, where the library's rings and trees load no link in proportion to their count.
const MOST_RANKS_ON_A_LINK: u64 = 16;

/// One operation by itself, as all ranks know it.
#[derive(Clone, Copy)]
pub struct Pace {
    pub footprint: u64,
    /// On the fastest rank, which waited least for the others to start.
    pub on_device: Duration,
    /// With filling and verifying, on the slowest rank.
    pub whole_pass: Duration,
}

/// For a pass over `footprint` bytes, which may cross one link once for each of `ranks`.
pub fn allowance(last: Option<Pace>, footprint: u64, ranks: usize) -> Duration {
    let on_slowest_link = slowest_transfer(footprint * MOST_RANKS_ON_A_LINK.min(ranks as u64));
    let Some(last) = last else { return on_slowest_link };
    let scaled = |time: Duration| time.mul_f64(MARGIN * (footprint as f64 / last.footprint as f64).max(1.0));
    // A short pass is mostly fixed costs, which scaling exaggerates.
    scaled(last.whole_pass).max(HOST_STALL).min(on_slowest_link).max(scaled(last.on_device))
}

/// For an algorithm's first operation. Only the first of all is given up quickly, since after it the links are known to
/// answer.
pub fn probe_allowance(last: Option<Pace>, footprint: u64, ranks: usize) -> Duration {
    allowance(last, footprint, ranks).max(last.map_or(Duration::ZERO, |_| HOST_STALL))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::{GIB, KIB};

    fn seconds_after(footprint: u64, on_device_us: u64, ranks: usize) -> u64 {
        let on_device = Duration::from_micros(on_device_us);
        let last = Pace { footprint, on_device, whole_pass: on_device + Duration::from_millis(2) };
        allowance(Some(last), 16 * GIB, ranks).as_secs()
    }

    #[test]
    fn on_fast_links_a_stuck_collective_gets_seconds_however_large_the_job() {
        assert_eq!(seconds_after(8 * GIB, 20_000, 8), 2);
        assert_eq!(seconds_after(8 * GIB, 250_000, 512), 4);
    }

    #[test]
    fn a_link_that_was_seen_to_be_very_slow_gets_the_time_that_it_needs() {
        assert_eq!(seconds_after(8 * GIB, 400_000_000, 2), 6400);
    }

    #[test]
    fn a_tiny_operation_does_not_stretch_the_deadline_of_a_huge_one() {
        assert_eq!(seconds_after(2 * KIB, 2, 2), allowance(None, 16 * GIB, 2).as_secs());
    }
}
