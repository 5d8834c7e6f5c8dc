//! The rate of a device's steady clock, measured against the host's.

use super::Rank;
use crate::error::{Fault, Outcome};
use std::time::{Duration, Instant};

/// The worst that the rate may be off by; the true error is far less, since both readings lag alike.
const TOLERANCE: f64 = 0.002;
const LONGEST: Duration = Duration::from_millis(250);

/// The device's clock showed `ticks` at some moment from `asked` to `asked + uncertainty`.
struct Reading {
    asked: Instant,
    uncertainty: Duration,
    ticks: u64,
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
        let first = self.read_clock()?;
        loop {
            std::thread::sleep(Duration::from_millis(5));
            let last = self.read_clock()?;
            let interval = (last.asked + last.uncertainty / 2) - (first.asked + first.uncertainty / 2);
            if last.ticks <= first.ticks {
                return Err(Fault::failed("the device's clock does not advance"));
            }
            if (first.uncertainty + last.uncertainty) / 2 <= interval.mul_f64(TOLERANCE) || interval > LONGEST {
                return Ok(interval.as_nanos() as f64 / (last.ticks - first.ticks) as f64);
            }
        }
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
