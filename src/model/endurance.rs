//! What a run with `--duration` adds to a document.

use super::CaseKey;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// What happened over some stretch of a long run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stretch {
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

/// Marks a document as one line of a long run's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interval {
    /// From 1.
    pub number: u64,
    /// Whether the run reached its end with this interval.
    pub last: bool,
    #[serde(flatten)]
    pub stretch: Stretch,
}

/// Marks a document as the whole of a long run, with each case's samples merged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Endurance {
    pub intervals: u64,
    #[serde(flatten)]
    pub stretch: Stretch,
    pub worst_interval: Option<WorstInterval>,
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
