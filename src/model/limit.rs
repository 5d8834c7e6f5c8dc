//! What a profile's limit demands, and how the results fared against it.

use super::{CaseKey, Endpoint, Metric, Row, Test};
use serde::{Deserialize, Serialize};

/// A figure that a limit can bound, spelled as the profile's key for that bound.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum BoundKind {
    MinBandwidth,
    MinAlgbw,
    MinBusbw,
    MinSignalRate,
    MaxP50,
    MaxP99,
    MaxP999,
    /// How far a link's speed is below that of comparable links.
    MaxLag,
}

impl BoundKind {
    pub fn applies_to(self, test: Test) -> bool {
        match self {
            Self::MinBandwidth => test.metric() == Some(Metric::GbPerS),
            Self::MinAlgbw | Self::MinBusbw => test.is_collective(),
            Self::MinSignalRate => test.metric() == Some(Metric::SignalsPerS),
            Self::MaxP50 | Self::MaxP99 | Self::MaxP999 => true,
            Self::MaxLag => !test.is_collective(),
        }
    }

    /// The figure that it bounds. A lag is not in the row: it depends on the other links.
    pub fn figure_of(self, row: &Row, lag: Option<f64>) -> Option<f64> {
        match self {
            Self::MinBandwidth | Self::MinAlgbw => row.gb_per_s(),
            Self::MinBusbw => row.bus_gb_per_s(),
            Self::MinSignalRate => row.signals_per_s(),
            Self::MaxP50 => row.median_ns(),
            Self::MaxP99 => row.time_ns()?.p99,
            Self::MaxP999 => row.time_ns()?.p999,
            Self::MaxLag => lag,
        }
    }

    /// Maps a figure so that greater is always worse.
    pub fn badness(self, figure: f64) -> f64 {
        if matches!(self, Self::MaxP50 | Self::MaxP99 | Self::MaxP999 | Self::MaxLag) { figure } else { -figure }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    pub kind: BoundKind,
    /// In GB/s, signals a second or nanoseconds; a lag is a fraction.
    pub value: f64,
}

impl Bound {
    pub fn allows(self, figure: f64) -> bool {
        self.kind.badness(figure) <= self.kind.badness(self.value)
    }
}

/// The kind of endpoints that a result joins.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Between {
    /// Every rank on a GPU of its own
    Gpus,
    /// A GPU and host memory, or a GPU and a core
    GpuAndHost,
    SameGpu,
    Cores,
}

/// One bound of one limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitId {
    pub bound: Bound,
    /// The limit's other keys, such as `bandwidth (nvlink, engine copy)`.
    pub scope: String,
}

/// Some of the results that a bound covers: those that met it, or those that missed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitResults {
    #[serde(flatten)]
    pub limit: LimitId,
    pub count: usize,
    pub covered: usize,
    pub worst_case: CaseKey,
    pub first_try: f64,
    pub second_try: Option<f64>,
    /// The one GPU that is in all of them, with its PCI address.
    pub common_gpu: Option<(Endpoint, String)>,
}

/// `expect-gpus`, and what was found.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExpectedGpus {
    pub expected: usize,
    pub tested: usize,
    pub installed: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum MissedLimit {
    Bound(Box<LimitResults>),
    Gpus(ExpectedGpus),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum UnmeasuredLimit {
    /// `count` of the results that it covers have no figure to hold to it.
    Results {
        #[serde(flatten)]
        limit: LimitId,
        count: usize,
        covered: usize,
        first_case: CaseKey,
        why: Untested,
    },
    /// The limit covers no result. It would cover some with `would_match` in place of `between`.
    NoMatch {
        #[serde(flatten)]
        limit: LimitId,
        between: Between,
        would_match: Option<Between>,
    },
    Gpus(ExpectedGpus),
}

/// Why a result cannot be checked against a bound.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Untested {
    /// It has no figure, for this reason.
    Fault(String),
    NoEqualLink,
    UnknownLink,
    WentThroughHost,
    Emulated,
}
