//! What `compare` concludes from many nodes' results. Types that serialize by `Display` are sentences in its JSON.

use super::{CaseKey, Device, Endpoint, LinkKind, Metric, Route, Setting, Status, Summary, Test, Verdict, wire};
use serde::{Serialize, Serializer};
use serde_with::SerializeDisplay;
use std::collections::BTreeMap;

pub const FLEET_FORMAT: &str = "p2pbench-fleet/1";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fleet {
    pub format: &'static str,
    pub verdict: Verdict,
    pub summary: FleetSummary,
    /// How far a node may be behind the others, as a fraction: 0.1 is 10%.
    pub tolerance: f64,
    /// When the earliest and the latest of the runs that count began.
    pub first_started: Option<String>,
    pub last_started: Option<String>,
    /// The version of each driver or library that most nodes have.
    pub drivers: BTreeMap<String, String>,
    /// The worst first, and then by name.
    pub nodes: Vec<FleetNode>,
    pub classes: Vec<FleetClass>,
    pub odd_drivers: Vec<OddDriver>,
}

/// A driver or library of which some nodes have another version than most. It leaves the verdict alone.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OddDriver {
    pub name: String,
    pub version: String,
    pub usual: String,
    pub nodes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, SerializeDisplay)]
pub struct FleetSummary {
    pub passing: usize,
    pub nodes: usize,
    /// The worst few nodes, each with its most severe problem.
    pub worst: Vec<(String, Problem)>,
    /// No two nodes have the same GPUs, so nothing can be compared.
    pub are_all_different: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FleetNode {
    /// The host's name, or else the file's.
    pub name: String,
    /// `None` for a node that was expected and wrote nothing.
    pub file: Option<String>,
    pub verdict: Verdict,
    /// Why it does not pass, the most severe problem first.
    pub problems: Vec<Problem>,
    pub started: Option<String>,
    /// The speed of its worst figure as a fraction of the fleet's. Figures that drift by much count only if they lag.
    pub least_share: Option<f64>,
    /// Only for a node that fails or lacks a GPU.
    pub evidence: Option<Evidence>,
}

/// What a vendor needs to know of a bad node.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evidence {
    pub drivers: BTreeMap<String, String>,
    /// In PCI order.
    pub gpus: Vec<Device>,
    /// The GPUs that its problems point to.
    pub suspects: Vec<Endpoint>,
    /// The PCI addresses at which other nodes, or its own bus, have a GPU that it lacks.
    pub missing_gpus: Vec<String>,
    pub figures: Vec<NodeFigure>,
    pub matrix: Option<PairMatrix>,
}

/// One case over all of a node's links of one kind.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeFigure {
    pub case: ClassCase,
    pub metric: Metric,
    pub median: f64,
    pub worst: f64,
    pub fleet_median: Option<f64>,
    pub lags: bool,
}

/// Bandwidth, one pair at a time.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PairMatrix {
    pub size_bytes: Option<u64>,
    #[serde(serialize_with = "as_object")]
    pub settings: Vec<Setting>,
    pub pairs: Vec<PairFigure>,
}

fn as_object<S: Serializer>(settings: &[Setting], serializer: S) -> Result<S::Ok, S::Error> {
    wire::Settings::from_iter(settings.to_vec()).serialize(serializer)
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PairFigure {
    pub from: Endpoint,
    pub to: Endpoint,
    pub gb_per_s: Option<f64>,
    /// The median of the same pair on all nodes.
    pub fleet_gb_per_s: Option<f64>,
    pub lags: bool,
    /// Where some test of the pair failed. It then has no figure.
    pub failure: Option<Status>,
}

/// One case on one kind of GPU and link, over the whole fleet.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FleetClass {
    #[serde(rename = "name")]
    pub key: ClassKey,
    pub metric: Metric,
    /// How many nodes have a figure for it.
    pub nodes: usize,
    pub median: f64,
    pub best: f64,
    pub worst: f64,
    pub worst_node: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay)]
pub struct ClassKey {
    pub config: GpuConfig,
    pub case: ClassCase,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay)]
pub struct ClassCase {
    pub test: Test,
    pub settings: Vec<Setting>,
    pub path: ClassPath,
    pub size_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClassPath {
    Gpus(usize),
    FromHost,
    Link(LinkKind),
    SameGpu,
    ToHost,
    ViaHost,
}

/// A node's GPU models and count. Nodes are compared only where these are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GpuConfig {
    /// The models of its GPUs, sorted.
    pub models: Vec<String>,
    pub gpus: usize,
}

/// A device by its position in the node, which it shares with its counterparts on other nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NodePosition {
    /// In PCI order.
    Gpu(usize),
    Core(usize),
    Host,
}

/// Why a node does not pass. A GPU is named by its PCI address where that is known.
#[derive(Clone, Debug, PartialEq, SerializeDisplay)]
pub enum Problem {
    Unreadable(String),
    Absent,
    Incomplete,
    OwnVerdict {
        verdict: Verdict,
        summary: Box<Summary>,
    },
    SameNodeAs {
        file: String,
    },
    FewerGpus {
        own: usize,
        usual: usize,
        /// The PCI addresses at which other nodes have a GPU and it has none. Empty if its addresses do not match
        /// theirs.
        missing: Vec<String>,
    },
    PeerAccessDenied {
        own: usize,
        usual: usize,
    },
    /// How many peers the GPU reaches over each kind of link.
    NarrowerFabric {
        gpu: String,
        own: Vec<(LinkKind, usize)>,
        usual: Vec<(LinkKind, usize)>,
    },
    NarrowerPcie {
        gpu: String,
        own: u32,
        usual: u32,
    },
    /// Its result is this many days older than the others.
    Stale {
        days: u64,
    },
    SlowLinks {
        links: LinkSet,
        test: Test,
        lag: Lag,
    },
    /// A case that is not of one link between GPUs.
    SlowCase {
        test: Test,
        size_bytes: Option<u64>,
        among: CaseSite,
        lag: Lag,
    },
    MoreSlowCases {
        test: Test,
        count: usize,
    },
    LacksResults {
        count: usize,
        test: Test,
        size_bytes: Option<u64>,
    },
    NoOtherWithItsGpus(GpuConfig),
    NoSharedCase,
    NoOtherWithItsLinks {
        results: usize,
    },
    /// Its results together with these hosts have problems.
    WithPartners {
        partners: Vec<String>,
        /// None of its results is good, while each partner has a good one with another host.
        is_culprit: bool,
        worst: Box<Problem>,
    },
    /// It ran only with these hosts, which are at fault themselves.
    OnlyWithCulprits(Vec<String>),
}

/// A node's figure, and the fleet's usual one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lag {
    pub own: f64,
    pub usual: f64,
}

impl Lag {
    /// How far it is from the usual one, as a fraction of that.
    pub fn share(self) -> f64 {
        (self.own - self.usual).abs() / self.usual
    }

    pub fn by_share(&self, other: &Self) -> std::cmp::Ordering {
        self.share().total_cmp(&other.share())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum LinkSet {
    All,
    Of(String),
    From(String),
    Into(String),
    One { from: String, to: String },
}

/// `None` is host memory.
#[derive(Clone, Debug, PartialEq)]
pub enum CaseSite {
    Within(Option<String>),
    Between { from: Option<String>, to: Option<String> },
    Among { gpus: usize },
}

impl ClassPath {
    pub fn of(key: &CaseKey<NodePosition>, link: Option<LinkKind>) -> Self {
        match (&key.parties[..], key.route, link) {
            ([NodePosition::Host, ..], ..) => Self::FromHost,
            ([.., NodePosition::Host], ..) => Self::ToHost,
            (_, Some(Route::Local), _) => Self::SameGpu,
            (_, Some(Route::Host), _) => Self::ViaHost,
            (_, _, Some(kind)) => Self::Link(kind),
            (positions, ..) => Self::Gpus(positions.iter().collect::<std::collections::HashSet<_>>().len()),
        }
    }
}

impl Problem {
    /// The GPUs that it singles out.
    pub fn gpus(&self) -> Vec<&String> {
        match self {
            Self::NarrowerFabric { gpu, .. }
            | Self::NarrowerPcie { gpu, .. }
            | Self::SlowLinks { links: LinkSet::Of(gpu) | LinkSet::From(gpu) | LinkSet::Into(gpu), .. }
            | Self::SlowCase { among: CaseSite::Within(Some(gpu)), .. } => vec![gpu],
            Self::SlowLinks { links: LinkSet::One { from, to }, .. } => vec![from, to],
            Self::SlowCase { among: CaseSite::Between { from, to }, .. } => from.iter().chain(to).collect(),
            _ => Vec::new(),
        }
    }

    pub fn verdict(&self) -> Verdict {
        match self {
            Self::OwnVerdict { verdict, .. } => *verdict,
            Self::WithPartners { worst, .. } => worst.verdict(),
            Self::Unreadable(_)
            | Self::Absent
            | Self::FewerGpus { .. }
            | Self::PeerAccessDenied { .. }
            | Self::NarrowerFabric { .. }
            | Self::NarrowerPcie { .. }
            | Self::SlowLinks { .. }
            | Self::SlowCase { .. }
            | Self::MoreSlowCases { .. } => Verdict::Fail,
            Self::Incomplete
            | Self::Stale { .. }
            | Self::SameNodeAs { .. }
            | Self::LacksResults { .. }
            | Self::NoOtherWithItsGpus(_)
            | Self::NoSharedCase
            | Self::OnlyWithCulprits(_)
            | Self::NoOtherWithItsLinks { .. } => Verdict::Unmeasured,
        }
    }
}
