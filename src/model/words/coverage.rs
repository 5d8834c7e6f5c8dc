//! The coverage line.

use super::clause;
use crate::model::*;
use crate::units::counted;
use std::fmt::{Display, Formatter, Result};

impl Display for LibraryTested {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let name = self.title.as_deref().unwrap_or(self.vendor.library());
        write!(out, "{name} was {}tested", if self.ran { "" } else { "not " })
    }
}

impl Display for Coverage {
    fn fmt(&self, out: &mut Formatter) -> Result {
        const NO_LINK: &str = "; no GPU-to-GPU link tested";
        match self {
            Self::Unstated => Ok(()),
            Self::Saved(words) => out.write_str(words),
            Self::CpuCoresOnly => out.write_str("no discrete GPU in this machine; CPU cores only"),
            Self::Measured { gpus: GpuCounts { visible, installed }, tested, links, library } => {
                if tested >= visible {
                    write!(out, "{tested} of {} GPUs visible", installed.max(tested))?;
                } else {
                    write!(out, "{visible} of {installed} GPUs visible, {tested} tested")?;
                }
                out.write_str(match links {
                    LinksTested::None => NO_LINK,
                    LinksTested::HostRouteOnly => "; GPU-to-GPU only over the host route",
                    LinksTested::Direct => "",
                })?;
                out.write_str(&clause("; ", library.as_ref()))
            }
            Self::Topology(GpuCounts { visible, installed }) => {
                write!(out, "{visible} of {installed} GPUs visible; no transfer was started")
            }
            Self::CapturedTree(root) => write!(out, "read from {}; no transfer was started", root.display()),
            Self::ImportedTopology { gpus } => {
                write!(out, "{}; a topology only, nothing was measured", counted(gpus, "GPU"))
            }
            Self::Imported { tool, gpus, crosses_a_link, results, checked } => {
                let links = if *crosses_a_link { "" } else { NO_LINK };
                let gpus = gpus.map_or("an unknown number of GPUs".into(), |gpus| counted(gpus, "GPU"));
                write!(out, "{gpus}{links}; {tool} shows its data as checked in {checked} of {results} results")
            }
        }
    }
}
