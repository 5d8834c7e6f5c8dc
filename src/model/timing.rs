//! The statistics of a measurement's times.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// Nanoseconds for one operation. An imported result holds only what its tool printed.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timing {
    pub samples: Option<u64>,
    /// How many operations each sample is the mean of.
    pub batch: Option<u64>,
    pub min: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub p999: Option<f64>,
    pub max: Option<f64>,
    pub mean: Option<f64>,
}

impl Timing {
    pub fn only_mean(ns: f64) -> Self {
        Self { mean: Some(ns), ..Self::default() }
    }

    /// The median, or the mean where that is all there is.
    pub fn typical(&self) -> Option<f64> {
        self.p50.or(self.mean)
    }
}
