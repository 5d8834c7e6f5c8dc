//! The few figures by which machines are set side by side. Types that serialize by `Display` are sentences in its JSON.

use super::{LinkKind, MergedSamples, Op, Setting, Source, Summary};
use serde::Serialize;
use serde_with::SerializeDisplay;

pub const SIDE_BY_SIDE_FORMAT: &str = "p2pbench-side-by-side/1";

/// What `show` makes of several results. It has no verdict.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SideBySide {
    pub format: &'static str,
    #[serde(flatten)]
    pub headline: Headline,
    /// For each column, the samples behind its latency.
    #[serde(skip)]
    pub latencies: Vec<Option<LatencySamples>>,
    #[serde(skip)]
    pub sweeps: Vec<Sweep>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Headline {
    pub columns: Vec<HeadlineColumn>,
    pub rows: Vec<HeadlineRow>,
}

/// One result.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HeadlineColumn {
    pub name: String,
    pub source: Source,
    pub host: Option<String>,
    pub started: Option<String>,
    pub gpus: Vec<GpuModel>,
    pub links: Vec<Interconnect>,
    /// A failure or an unfinished run, which makes its figures suspect.
    pub trouble: Option<Trouble>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GpuModel {
    /// Empty where the tool gives none.
    pub name: String,
    pub count: usize,
}

/// What joins some of a machine's GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay)]
pub enum Interconnect {
    Nvswitch { lanes: Option<u32> },
    Link(LinkKind),
    NoPeerAccess,
}

#[derive(Clone, Debug, PartialEq, SerializeDisplay)]
pub enum Trouble {
    Fault(Box<Summary>),
    Unfinished,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HeadlineRow {
    pub measure: Measure,
    /// `None` for all the links of a machine together.
    #[serde(rename = "link")]
    pub data_path: Option<DataPath>,
    /// A figure that was taken at another size has a caveat.
    pub size_bytes: Option<u64>,
    /// One for each column; `None` where it did not measure this.
    pub figures: Vec<Option<HeadlineFigure>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    LatencyP50Ns,
    LatencyP99Ns,
    PairGbPerS,
    /// What each GPU sends while all send to all.
    AllToAllGbPerS,
    /// What one pair carries meanwhile. It is given only by class of link.
    AllToAllPairGbPerS,
    FromHostGbPerS,
    ToHostGbPerS,
    SmallAllreduceNs,
    LargeAllreduceBusGbPerS,
}

impl Measure {
    pub fn is_time(self) -> bool {
        matches!(self, Self::LatencyP50Ns | Self::LatencyP99Ns | Self::SmallAllreduceNs)
    }
}

/// What the data of a figure crossed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay)]
pub enum DataPath {
    Link(LinkKind),
    ViaHost,
    /// Between a GPU and host memory.
    HostLink {
        nominal_gb_per_s: Option<u32>,
    },
    SameGpu,
    GpuAndCore,
    Cores,
}

impl DataPath {
    /// Figures that crossed no link are compared only with others of the same kind.
    pub fn is_link(self) -> bool {
        matches!(self, Self::Link(_) | Self::ViaHost | Self::HostLink { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HeadlineFigure {
    /// `None` where every result for it failed.
    pub value: Option<f64>,
    /// To the first column's figure over the same class of link or, where that has none, over all of its links.
    pub ratio: Option<f64>,
    pub caveats: Vec<Caveat>,
}

/// How a figure differs from what its row says, or from the first figure of that row.
#[derive(Clone, Debug, PartialEq, Eq, Hash, SerializeDisplay)]
pub enum Caveat {
    /// Another tool's way of measuring.
    Tool(String),
    ReadRoundTrip,
    Mean,
    ByLibrary,
    Size {
        own: u64,
        usual: u64,
    },
    /// Its own setting and the first figure's, on one axis.
    Setting([Option<Setting>; 2]),
    /// Its ranks were not one on each GPU.
    Ranks(usize),
    /// Another tool ran it this many times.
    Runs(usize),
    ViaHost,
    Failed {
        count: usize,
        of: usize,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct LatencySamples {
    pub merged: MergedSamples,
    /// Where they crossed no link.
    pub data_path: Option<DataPath>,
    pub caveats: Vec<Caveat>,
}

/// The results that one headline figure, or one curve, is taken from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Latency,
    Pairs,
    AllToAll,
    AllToAllPairs,
    FromHost,
    ToHost,
    Collective(Op),
}

/// One figure against size.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    pub subject: Subject,
    /// In nanoseconds if so, and otherwise in GB/s, which for a collective are busbw.
    pub is_time: bool,
    /// One for each column.
    pub curves: Vec<Option<SweepCurve>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SweepCurve {
    /// Rising in size.
    pub points: Vec<(u64, f64)>,
    /// Where it crossed no link.
    pub data_path: Option<DataPath>,
    pub caveats: Vec<Caveat>,
}
