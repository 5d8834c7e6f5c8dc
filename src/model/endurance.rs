//! What a run with `--duration` adds to a document.

use super::{CaseKey, Counter, Endpoint, Row, wire};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use std::time::SystemTime;

/// What happened over some stretch of a long run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Period {
    /// In RFC 3339, like `ended`.
    pub started: String,
    pub ended: String,
    /// How many times the whole profile ran.
    pub passes: u64,
    pub bytes_verified: u64,
    /// Results that were corrupt, timed out or failed.
    pub errors: u64,
    /// Each bound counts once in each pass that missed it.
    pub limits_missed: u64,
}

impl Period {
    pub fn end(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339_weak(&self.ended).ok()
    }

    pub fn seconds(&self) -> Option<f64> {
        Some(self.end()?.duration_since(humantime::parse_rfc3339_weak(&self.started).ok()?).ok()?.as_secs_f64())
    }
}

/// Marks a document as one line of a long run's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interval {
    /// From 1.
    pub number: u64,
    /// Whether the run reached its end with this interval.
    pub last: bool,
    #[serde(flatten)]
    pub period: Period,
}

/// Marks a document as the whole of a long run, with each case's samples merged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Endurance {
    pub intervals: u64,
    #[serde(flatten)]
    pub period: Period,
    pub worst_interval: Option<WorstInterval>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
    /// Known while the run goes, and from its log.
    #[serde(skip)]
    pub latest: Option<LatestInterval>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LatestInterval {
    pub errors: u64,
    pub results: Vec<Row>,
}

/// Figures and counters over time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timeline {
    /// A point holds the worst value of this many intervals. The last may have fewer.
    pub intervals_per_point: u64,
    /// From the start of the run to the end of each point.
    pub seconds: Vec<f64>,
    pub traces: Vec<Trace>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { intervals_per_point: 1, seconds: Vec::new(), traces: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trace {
    pub of: Traced,
    /// One for each point; null where there was none.
    pub values: Vec<Option<f64>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Traced {
    /// Its median time in nanoseconds, or for bandwidth GB/s, or signals a second.
    Case {
        #[schemars(with = "wire::CaseFields")]
        case: CaseKey,
    },
    /// Its rise since the run began.
    Counter { device: Endpoint, counter: Counter },
    /// The highest, in degrees Celsius.
    Temperature { device: Endpoint },
    /// Since the run began.
    FailedResults,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorstInterval {
    pub number: u64,
    pub started: String,
    #[schemars(with = "String")]
    pub why: WorstBecause,
}

#[derive(Clone, Debug, PartialEq, SerializeDisplay, DeserializeFromStr)]
pub enum WorstBecause {
    Faults {
        errors: u64,
        limits_missed: u64,
    },
    /// This case took `slowdown` times as long as its median over the whole run.
    Slowest {
        case: CaseKey,
        slowdown: f64,
    },
    OnlyOne,
    /// As a saved file words it.
    Saved(String),
}
