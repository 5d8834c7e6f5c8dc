//! Settings of NCCL or RCCL that cure a failure or gain speed.

use super::{Endpoint, Gain, Vendor};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Environment variables, by name.
pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remedy {
    pub vendor: Vendor,
    /// The narrowest setting under which the library's results were right. If none was tried, the narrowest that leaves
    /// out every broken link.
    pub setting: Option<Variables>,
    /// Every setting that the library ran under, in order.
    pub tried: Vec<Variables>,
    /// Where the library failed on good links and could not be run again, what is worth trying.
    pub untried: Vec<Variables>,
    /// Whether NVLink joins several nodes, which takes the IMEX service.
    pub across_nodes: bool,
    /// The GPUs between which peer access is broken, for programs that do not use the library.
    pub broken_pairs: Vec<[Endpoint; 2]>,
}

/// The library's speed with peer access off and with it on everywhere, against its default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LibrarySpeed {
    pub vendor: Vendor,
    /// Empty if the library did not run.
    pub levels: Vec<LevelSpeed>,
    /// A level that is clearly faster than the default.
    pub best: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LevelSpeed {
    /// The value of `NCCL_P2P_LEVEL`.
    pub level: String,
    /// Empty if the library failed at this level.
    pub gains: Vec<Gain>,
}

pub const P2P_LEVEL: &str = "NCCL_P2P_LEVEL";
