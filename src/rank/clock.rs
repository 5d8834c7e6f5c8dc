//! The rate of a device's steady clock, measured against the host's.

use super::Rank;
use crate::error::{Fault, Outcome};
use std::time::{Duration, Instant};

/// The worst that the rate may be off by; the true error is far less, since both readings lag alike.
const TOLERANCE: f64 = 0.002;
/// On a busy host, where readings are loose, this will do once `USUAL_LIMIT` has passed.
const LOOSE_TOLERANCE: f64 = 0.01;
const USUAL_LIMIT: Duration = Duration::from_millis(250);
const LIMIT: Duration = Duration::from_secs(8);

/// The device's clock showed `ticks` at some moment from `asked` to `asked + uncertainty`.
struct Reading {
    asked: Instant,
    uncertainty: Duration,
    ticks: u64,
}

/// What two readings say of the clock.
struct Rate {
    ns_per_tick: f64,
    /// The most that it can be off by, as a fraction.
    error: f64,
}

impl Reading {
    fn middle(&self) -> Instant {
        self.asked + self.uncertainty / 2
    }

    /// The surest rate between one of `earlier` and this reading, or `None` if the clock has not advanced.
    fn rate_since(&self, earlier: &[Reading]) -> Option<Rate> {
        let rate = |first: &Reading| {
            let interval = self.middle() - first.middle();
            Rate {
                ns_per_tick: interval.as_nanos() as f64 / (self.ticks - first.ticks) as f64,
                error: ((first.uncertainty + self.uncertainty) / 2).div_duration_f64(interval),
            }
        };
        let rates = earlier.iter().filter(|first| first.ticks < self.ticks).map(rate);
        rates.min_by(|one, other| one.error.total_cmp(&other.error))
    }
}

impl Rank<'_> {
    /// One tick of the kernels' `steady_ticks`.
    pub fn ns_per_tick(&self) -> f64 {
        *self.open.ns_per_tick.get().expect("calibrated by get_ready")
    }

    pub fn ticks(&self, duration: Duration) -> u64 {
        (duration.as_nanos() as f64 / self.ns_per_tick()).round() as u64
    }

    pub(super) fn calibrate(&self) -> Outcome<f64> {
        let began = Instant::now();
        let mut readings = vec![self.read_clock()?];
        while began.elapsed() < LIMIT {
            std::thread::sleep(Duration::from_millis(5));
            let last = self.read_clock()?;
            let rate = last.rate_since(&readings).ok_or(Fault::failed("the device's clock does not advance"))?;
            if rate.error <= if began.elapsed() < USUAL_LIMIT { TOLERANCE } else { LOOSE_TOLERANCE } {
                return Ok(rate.ns_per_tick);
            }
            readings.push(last);
        }
        Err(Fault::skipped("the host or the device is too busy to measure the rate of the device's clock to 1%"))
    }

    /// The tightest of a few readings.
    fn read_clock(&self) -> Outcome<Reading> {
        let read = |_| {
            let asked = Instant::now();
            let ticks = self.await_mark(self.mark()?)?;
            Ok(Reading { asked, uncertainty: asked.elapsed(), ticks })
        };
        let readings = (0..5).map(read).collect::<Outcome<Vec<_>>>()?;
        Ok(readings.into_iter().min_by_key(|reading| reading.uncertainty).expect("there are five"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loose_first_reading_gives_way_to_a_tighter_one() {
        let start = Instant::now();
        let reading = |asked_us, uncertainty_us, ticks| Reading {
            asked: start + Duration::from_micros(asked_us),
            uncertainty: Duration::from_micros(uncertainty_us),
            ticks,
        };
        let earlier = [reading(0, 20_000, 19_000), reading(30_000, 10, 30_005)];
        let rate = reading(40_000, 10, 40_005).rate_since(&earlier).unwrap();
        assert_eq!((rate.ns_per_tick, rate.error), (1000.0, 0.001));
        assert!(reading(40_000, 10, 19_000).rate_since(&earlier).is_none());
    }
}
