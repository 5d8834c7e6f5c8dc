//! Links that are slower than they should be, and why.

use super::{CaseKey, Counter, FindingKind, Metric, Throttle};
use serde::{Deserialize, Serialize};

/// Links that are slow for what seems to be one cause. The finding's devices are their GPU, or else their ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlowLinks {
    pub span: LinkSpan,
    /// Each direction counts as one.
    pub links: usize,
    /// Where the span is one GPU's, its other links, which are of another class.
    pub sound_links: usize,
    /// The PCI address of the one GPU that they share.
    pub address: Option<String>,
    /// The worst of them, and its figure.
    pub case: CaseKey,
    pub metric: Metric,
    pub figure: f64,
    /// The figure of comparable links or, for `slow-link`, the nominal rate.
    pub usual: f64,
    pub cause: Option<Explanation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkSpan {
    /// Every link between one GPU and its peers.
    Gpu,
    FromGpu,
    IntoGpu,
    /// The host link of each GPU that is named.
    Host,
    /// Links between the GPUs that are named.
    Links,
}

/// What else was seen that would make a link slow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Explanation {
    BusyGpu,
    ConfidentialComputing,
    NarrowLink { width: u32, max_width: u32 },
    SlowPcie { generation: u32, max_generation: u32 },
    MissingNvlink { up: usize, most: usize },
    ErrorCounter { counter: Counter, rise: u64 },
    Throttled { reasons: Vec<Throttle>, temperature_c: Option<u32> },
    AcsRedirect,
}

impl Explanation {
    /// The kind of the finding that says the same.
    pub fn finding_kind(&self) -> Option<FindingKind> {
        Some(match self {
            Self::BusyGpu => FindingKind::BusyGpu,
            Self::ConfidentialComputing => FindingKind::ConfidentialComputing,
            Self::NarrowLink { .. } => FindingKind::NarrowLink,
            Self::SlowPcie { .. } => FindingKind::SlowPcie,
            Self::MissingNvlink { .. } => FindingKind::MissingNvlink,
            Self::ErrorCounter { .. } => FindingKind::ErrorCounter,
            Self::AcsRedirect => FindingKind::AcsRedirect,
            Self::Throttled { .. } => return None,
        })
    }

    /// Whether this cause makes the figure meaningless as a measure of the link.
    pub fn voids_the_figure(&self) -> bool {
        matches!(self, Self::BusyGpu | Self::ConfidentialComputing)
    }
}
