//! What `compare` concludes: one result against another, or each node against its fleet.

use super::{Measurement, Source, Test, Verdict};
use crate::units;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

pub const COMPARISON_FORMAT: &str = "p2pbench-comparison/1";
pub const FLEET_FORMAT: &str = "p2pbench-fleet/1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub format: String,
    pub verdict: Verdict,
    /// The verdict in one line that a person can act on.
    pub summary: String,
    /// The change that still counts as the same, as a fraction: 0.1 is 10%.
    pub tolerance: f64,
    pub before: Side,
    pub after: Side,
    /// What differs besides the figures.
    pub changes: Vec<Change>,
    pub cases: Vec<MatchedCase>,
    pub only_before: Vec<Measurement>,
    pub only_after: Vec<Measurement>,
}

/// One of two compared files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Side {
    pub file: String,
    pub source: Source,
    pub host: Option<String>,
    pub started: Option<String>,
    pub complete: bool,
    pub verdict: Verdict,
}

/// A fact that differs, such as `driver cuda` from `570.86` to `580.17`. Null is absent on that side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub subject: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// A GPU, a link or peer access was lost, which fails the comparison.
    pub regression: bool,
}

/// The same case on both sides. Each row holds all of its side's repeats, merged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MatchedCase {
    pub before: Measurement,
    pub after: Measurement,
    /// What the figures are; null for a `check`, which has none.
    pub metric: Option<Metric>,
    pub before_figure: Option<f64>,
    pub after_figure: Option<f64>,
    /// After over before. `metric` says whether more is better.
    pub ratio: Option<f64>,
    pub outcome: Outcome,
    /// Why the outcome is what it is, where the ratio does not say; for `unlike`, how the two sides differ.
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    Worse,
    Better,
    Same,
    /// Past the tolerance but within the spread of the samples, or not fit to be judged.
    Unclear,
    /// Measured in different ways: shown side by side, and not judged.
    Unlike,
}

/// The one figure that a case is judged by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// The median, or the mean where that is all there is.
    TimeNs,
    GbPerS,
    SignalsPerS,
}

impl Metric {
    pub fn for_test(test: Test) -> Option<Self> {
        match test {
            Test::Check => None,
            Test::Latency | Test::Collective(_) | Test::Rooted(_) => Some(Self::TimeNs),
            Test::Signal => Some(Self::SignalsPerS),
            Test::Bandwidth => Some(Self::GbPerS),
        }
    }

    pub fn of(self, row: &Measurement) -> Option<f64> {
        match self {
            Self::TimeNs => row.time_ns?.typical(),
            Self::GbPerS => row.gb_per_s,
            Self::SignalsPerS => row.signals_per_s,
        }
    }

    pub fn more_is_better(self) -> bool {
        self != Self::TimeNs
    }

    /// Turns a figure into one of which more is better, and back again.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fleet {
    pub format: String,
    pub verdict: Verdict,
    /// Such as "63 of 64 pass; node17: every link of 0000:5c:00.0 is 18% below its class".
    pub summary: String,
    /// How far a node may be behind its class, as a fraction: 0.1 is 10%.
    pub tolerance: f64,
    /// The worst first, and then by name.
    pub nodes: Vec<FleetNode>,
    pub classes: Vec<FleetClass>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FleetNode {
    /// The host's name, or else the file's.
    pub name: String,
    /// Null for a node that was expected and wrote nothing.
    pub file: Option<String>,
    pub verdict: Verdict,
    /// Why it does not pass, the gravest first.
    pub problems: Vec<String>,
}

/// One case on one kind of GPU and link, over the whole fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FleetClass {
    /// The case in words: test, size, settings, link and GPU model.
    pub name: String,
    pub metric: Metric,
    /// How many nodes have a figure for it.
    pub nodes: usize,
    pub median: f64,
    pub best: f64,
    pub worst: f64,
    pub worst_node: String,
}
