//! Which figure counts, and which way is better.

use super::Row;
use crate::units;
use serde::{Deserialize, Serialize};

/// The one figure that a case is judged by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// The median, or the mean where that is all there is.
    TimeNs,
    GbPerS,
    SignalsPerS,
}

impl Metric {
    pub fn of(self, row: &Row) -> Option<f64> {
        match self {
            Self::TimeNs => row.time_ns()?.typical(),
            Self::GbPerS => row.gb_per_s(),
            Self::SignalsPerS => row.signals_per_s(),
        }
    }

    pub fn more_is_better(self) -> bool {
        self != Self::TimeNs
    }

    /// Converts a figure to a speed, where more is better. It also converts a speed back.
    pub fn speed(self, figure: f64) -> f64 {
        if self.more_is_better() { figure } else { figure.recip() }
    }

    /// A figure with its unit.
    pub fn text(self, figure: f64) -> String {
        match self {
            Self::TimeNs => units::time(figure),
            Self::GbPerS => format!("{} GB/s", units::three_digits(figure)),
            Self::SignalsPerS => format!("{} M/s", units::three_digits(figure / 1e6)),
        }
    }
}
