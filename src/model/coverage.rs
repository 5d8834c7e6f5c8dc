//! Which GPUs and links a verdict covers.

use super::Vendor;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub enum Coverage {
    Unstated,
    /// As a saved file words it.
    Saved(String),
    CpuCoresOnly,
    Measured {
        gpus: GpuCounts,
        tested: usize,
        links: LinksTested,
        library: Option<LibraryTested>,
    },
    Topology(GpuCounts),
    /// The topology of a copied sysfs.
    CapturedTree(PathBuf),
    ImportedTopology {
        gpus: usize,
    },
    Imported {
        tool: String,
        /// `None` where a log does not tell.
        gpus: Option<usize>,
        crosses_a_link: bool,
        results: usize,
        checked: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct GpuCounts {
    /// Those that a runtime shows to this process.
    pub visible: usize,
    /// Those in the machine, usable or not.
    pub installed: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LinksTested {
    None,
    HostRouteOnly,
    Direct,
}

/// Whether NCCL or RCCL ran, in a job that has a case for it.
#[derive(Clone, Debug, PartialEq)]
pub struct LibraryTested {
    pub vendor: Vendor,
    pub ran: bool,
    /// Its name and version.
    pub title: Option<String>,
}
