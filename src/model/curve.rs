//! The summary of a collective's results over a range of sizes.

use super::{CaseKey, wire};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CurveSummary {
    /// What its results share: all but the size.
    #[schemars(with = "wire::CaseFields")]
    pub case: CaseKey,
    /// The time at the smallest size, if that is small enough to be mostly latency.
    pub small_message: Option<TimeAtSize>,
    /// Absent unless the sizes span at least a doubling.
    pub shape: Option<CurveShape>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimeAtSize {
    pub size_bytes: u64,
    pub ns: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RateAtSize {
    pub size_bytes: u64,
    pub bus_gb_per_s: f64,
}

#[skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CurveShape {
    #[serde(flatten)]
    pub trend: Trend,
    /// At the largest size: the plateau, where there is one.
    pub last: RateAtSize,
    /// Only where it is well above the last.
    pub peak: Option<RateAtSize>,
}

/// What busbw does over the last doubling of size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "trend", rename_all = "kebab-case")]
pub enum Trend {
    Rising,
    Falling,
    Plateau {
        /// The smallest size that reaches half of the plateau.
        half_size_bytes: u64,
        /// Whether that is the smallest size measured, so that a smaller one might too.
        half_at_first_size: bool,
    },
}
