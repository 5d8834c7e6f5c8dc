//! What `compare` concludes from two results. Types that serialize by `Display` are sentences in its JSON.

use super::{CaseKey, GpuModel, Headline, Metric, Route, Row, Setting, Source, Status, Summary, Verdict};
use serde::{Deserialize, Serialize};
use serde_with::SerializeDisplay;
use strum::{Display, VariantArray};

pub const COMPARISON_FORMAT: &str = "p2pbench-comparison/1";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub format: &'static str,
    pub verdict: Verdict,
    pub summary: ComparisonSummary,
    /// The change that still counts as the same, as a fraction: 0.1 is 10%.
    pub tolerance: f64,
    pub before: ComparedFile,
    pub after: ComparedFile,
    pub headline: Headline,
    /// Their GPUs are of different models, so that no case is judged.
    pub models_differ: bool,
    /// What differs besides the figures.
    pub changes: Vec<Change>,
    pub cases: Vec<MatchedCase>,
    /// Indices into `cases`: each group differs only in its devices, and changed alike.
    pub groups: Vec<Vec<usize>>,
    pub only_before: Vec<Row>,
    pub only_after: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ComparedFile {
    pub file: String,
    pub source: Source,
    pub host: Option<String>,
    pub started: Option<String>,
    pub complete: bool,
    pub verdict: Verdict,
}

/// A fact that differs, such as `cuda version` from `12.8` to `13.0`. `None` is absent on that side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub subject: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// A GPU, a link or peer access was lost, which fails the comparison.
    pub regression: bool,
}

/// The same case on both sides. Each row holds all of its side's repeats, merged.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MatchedCase {
    pub before: Row,
    pub after: Row,
    /// What the figures are; a check has none.
    pub metric: Option<Metric>,
    pub before_figure: Option<f64>,
    pub after_figure: Option<f64>,
    /// After over before. `metric` says whether more is better.
    pub ratio: Option<f64>,
    #[serde(rename = "outcome")]
    pub judgement: Judgement,
    pub note: Option<CaseNote>,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Judgement {
    Worse,
    Better,
    Same,
    /// The change exceeds the tolerance but noise can explain it, or there is no ratio to judge.
    Unclear,
    /// Measured in different ways or on different GPUs: shown side by side, and not judged.
    #[strum(to_string = "not comparable")]
    #[serde(rename = "unlike")]
    NotComparable,
}

/// Why a case is judged as it is, where its ratio does not say.
#[derive(Clone, Debug, PartialEq, SerializeDisplay)]
pub enum CaseNote {
    /// Each axis on which the two sides differ.
    MeasuredDifferently(Vec<MethodDifference>),
    ModelsDiffer,
    /// One side or both have no figure.
    Statuses {
        before: Status,
        after: Status,
        reason: Option<String>,
    },
    NoRatio,
    Emulated,
    Noise(Noise),
    LongerTail {
        before_p99_ns: f64,
        after_p99_ns: f64,
    },
}

/// One way in which two measurements differ. Each array holds the value before and the value after.
#[derive(Clone, Debug, PartialEq)]
pub enum MethodDifference {
    Setting([Option<Setting>; 2]),
    Route([Option<Route>; 2]),
    Size([Option<u64>; 2]),
    /// Whether each latency is the round trip of a read.
    IsRead([bool; 2]),
}

/// Why a figure can differ between two runs on an unchanged machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Noise {
    CpuCore,
    ContendedShare,
    SampleSpread,
    ClockTick,
    ShortOperation,
    HostMemoryTraffic,
}

#[derive(Clone, Debug, Default, PartialEq, SerializeDisplay)]
pub struct ComparisonSummary {
    pub counts: Vec<(Judgement, usize)>,
    pub only_before: usize,
    pub only_after: usize,
    /// What decided the verdict.
    pub reasons: Vec<VerdictReason>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum VerdictReason {
    Slower {
        case: CaseKey,
        metric: Metric,
        before: f64,
        after: f64,
    },
    /// A case that was measured before and not after.
    Lost {
        case: CaseKey,
        note: Option<CaseNote>,
    },
    Hardware(Change),
    /// The second file's own verdict is not a pass.
    OwnVerdict {
        file: String,
        verdict: Verdict,
        summary: Box<Summary>,
    },
    Incomplete {
        file: String,
    },
    /// The GPUs before, and after.
    ModelsDiffer([Vec<GpuModel>; 2]),
    NothingAlike,
    /// Two topologies, with no figures.
    NothingLost,
    /// Every case is unclear.
    NothingJudged,
    /// The first case that only the first file has.
    Lacking {
        file: String,
        case: CaseKey,
    },
    Tail {
        case: CaseKey,
        note: CaseNote,
    },
}
