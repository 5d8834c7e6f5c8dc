//! What `--advise` concludes: whether peer access helps, and which GPUs are best together.

use super::{CaseKey, Route, Status, Test};
use serde::{Deserialize, Serialize};

/// How the peer route compares with the host route.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "effect", rename_all = "kebab-case")]
pub enum PeerAccessEffect {
    Helps { gains: Vec<Gain> },
    Hurts { gains: Vec<Gain> },
    Mixed { gains: Vec<Gain> },
    Negligible { gains: Vec<Gain> },
    Broken { case: CaseKey, status: Status },
    Unknown { why: NotCompared },
}

/// The range of one test's speed by the peer route, in multiples of its speed by the host route.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gain {
    pub test: Test,
    pub least: f64,
    pub most: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NotCompared {
    OneGpu,
    OneRoute,
    AllDenied,
    SomeDenied,
}

/// The finding's devices are the set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BestSet {
    pub sets_measured: usize,
    /// The slowest set's time over this one's; `None` where all are within `BestSet::EQUAL`.
    pub slowest_ratio: Option<f64>,
    pub route: Option<Route>,
    /// The environment variables that give a job exactly these GPUs.
    pub variables: Vec<(String, String)>,
}

impl BestSet {
    /// Sets within this factor of the best count as equally fast.
    pub const EQUAL: f64 = 1.03;
}
