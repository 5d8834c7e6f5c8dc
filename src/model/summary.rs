//! Why a document has its verdict: the data behind its last line.

use super::{
    CaseKey, ClusterSummary, Endpoint, Endurance, Fault, Finding, FindingKind, Mechanism, Remedy, Sharing, Status,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Summary {
    /// As a saved file words it.
    Saved(String),
    /// A pass: what `check` verified, and how many other results there are.
    Verified {
        paths: Option<VerifiedPaths>,
        results: usize,
        /// The findings that a pass must not hide.
        caveats: Vec<Finding>,
    },
    /// The first result that has the verdict, and how many more have it.
    Result {
        case: CaseKey,
        fault: Fault,
        others: usize,
        hint: Option<Hint>,
    },
    BrokenPeerAccess(BrokenPeerAccess, Option<Hint>),
    BrokenSharing(BrokenSharing, Option<Hint>),
    Finding(Box<Finding>),
    Cluster(Box<ClusterSummary>),
    Unfinished,
    /// A pass of `topo`.
    Topology {
        devices: usize,
        suspicions: usize,
    },
    Imported {
        tool: String,
        content: ImportedContent,
    },
    DryRun {
        cases: usize,
        results: usize,
    },
    /// `problem` is the summary of the merged results, unless they pass.
    LongRun {
        endurance: Endurance,
        problem: Option<Box<Summary>>,
    },
}

/// The paths on which `check` found the data intact.
#[derive(Clone, Debug, PartialEq)]
pub struct VerifiedPaths {
    /// Ordered pairs with peer access.
    pub granted: usize,
    /// Ordered pairs to which the driver denies it.
    pub denied: usize,
    /// The ways in which two processes shared memory on one GPU.
    pub local: Vec<Sharing>,
    pub host: bool,
    pub multicast: bool,
}

/// The first failure of `check` between two GPUs, and how far the failures reach.
#[derive(Clone, Debug, PartialEq)]
pub struct BrokenPeerAccess {
    pub mechanism: Mechanism,
    pub pair: [Endpoint; 2],
    pub status: Status,
    pub failing_pairs: usize,
    pub untried_pairs: usize,
    /// The only device that is in every failing pair.
    pub common_device: Option<Endpoint>,
    /// `None` unless the host route failed somewhere, or worked everywhere.
    pub host_route_works: Option<bool>,
    pub remedy: Option<Remedy>,
}

/// The first pair that cannot share memory in one way, although its data arrives intact in another.
#[derive(Clone, Debug, PartialEq)]
pub struct BrokenSharing {
    pub fails: Sharing,
    pub works: Sharing,
    pub pair: [Endpoint; 2],
    pub status: Status,
    pub failing_pairs: usize,
}

/// What to try after a failure.
#[derive(Clone, Debug, PartialEq)]
pub enum Hint {
    /// HIP could not share memory, with this value of the variable `IPC_MODE`.
    IpcMode(Option<String>),
    /// NCCL or RCCL failed although the links are good.
    Remedy(Remedy),
    /// The findings that may explain it: the likeliest, and the kinds of all.
    Suspects { likeliest: Box<Finding>, kinds: Vec<FindingKind> },
}

impl Hint {
    pub const IPC_MODE: &str = "HSA_ENABLE_IPC_MODE_LEGACY";
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ImportedContent {
    Topology,
    Measurements,
}
