//! What `compare` concludes from many nodes' results. Types that serialize by `Display` are sentences in its JSON.

use super::{CaseKey, LinkKind, Metric, Route, Setting, Summary, Test, Verdict};
use serde::Serialize;
use serde_with::SerializeDisplay;

pub const FLEET_FORMAT: &str = "p2pbench-fleet/1";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fleet {
    pub format: &'static str,
    pub verdict: Verdict,
    pub summary: FleetSummary,
    /// How far a node may be behind its class, as a fraction: 0.1 is 10%.
    pub tolerance: f64,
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
    /// The worst few nodes, each with its gravest problem.
    pub worst: Vec<(String, Problem)>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FleetNode {
    /// The host's name, or else the file's.
    pub name: String,
    /// `None` for a node that was expected and wrote nothing.
    pub file: Option<String>,
    pub verdict: Verdict,
    /// Why it does not pass, the gravest first.
    pub problems: Vec<Problem>,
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
    pub build: Build,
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

/// Nodes are compared only where this is equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Build {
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

/// Why a node does not pass. A GPU is named by its PCI address where that is known. A `lag` is a fraction.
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
    /// By how many days it precedes the others.
    Stale {
        days: u64,
    },
    SlowLinks {
        links: LinkSet,
        test: Test,
        lag: f64,
    },
    /// A case that is not of one link between GPUs.
    SlowCase {
        test: Test,
        size_bytes: Option<u64>,
        among: CaseSite,
        lag: f64,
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
    OnlyOfItsBuild(Build),
    NoSharedCase,
    OnlyOfItsLinks {
        results: usize,
    },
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
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::OwnVerdict { verdict, .. } => *verdict,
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
            | Self::OnlyOfItsBuild(_)
            | Self::NoSharedCase
            | Self::OnlyOfItsLinks { .. } => Verdict::Unmeasured,
        }
    }
}
