//! The summary line of a sweep.

use super::clause;
use crate::model::{CurveShape, CurveSummary, RateAtSize, TimeAtSize, Trend};
use crate::units::{self, three_digits};
use std::fmt::{Display, Formatter, Result};

impl CurveSummary {
    pub fn phrases(&self) -> Vec<String> {
        let latency = |TimeAtSize { size_bytes, ns }| {
            format!("small-message latency {} at {}", units::time(ns), units::size(size_bytes))
        };
        self.small_message.map(latency).into_iter().chain(self.shape.map(|shape| shape.to_string())).collect()
    }
}

impl Display for RateAtSize {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "{} GB/s busbw at {}", three_digits(self.bus_gb_per_s), units::size(self.size_bytes))
    }
}

impl Display for CurveShape {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let peak = clause(" ", self.peak.map(|peak| format!("(peak {peak})")));
        match self.trend {
            Trend::Rising => write!(out, "still rising: {}{peak}", self.last),
            Trend::Falling => write!(out, "no plateau: falls to {}{peak}", self.last),
            Trend::Plateau { half_size_bytes, half_at_first_size } => {
                let reached = if half_at_first_size { "already at" } else { "by" };
                let plateau = three_digits(self.last.bus_gb_per_s);
                write!(out, "plateau {plateau} GB/s busbw{peak}, half of it {reached} {}", units::size(half_size_bytes))
            }
        }
    }
}
