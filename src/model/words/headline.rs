//! What is said of machines that stand side by side.

use super::clause;
use crate::model::*;
use crate::units::{self, counted};
use std::fmt::{Display, Formatter, Result};

/// `8 × H100 80GB HBM3`, without the vendor's name.
impl Display for GpuModel {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let name = ["NVIDIA ", "AMD Instinct "].iter().find_map(|maker| self.name.strip_prefix(maker));
        let name = name.unwrap_or(&self.name);
        if name.is_empty() {
            out.write_str(&counted(self.count, "GPU"))
        } else {
            write!(out, "{} × {name}", self.count)
        }
    }
}

impl Display for Interconnect {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::Nvswitch { lanes } => write!(out, "NVSwitch{}", clause(" x", *lanes)),
            Self::Link(kind) => kind.fmt(out),
            Self::NoPeerAccess => out.write_str("no peer access"),
        }
    }
}

impl Display for Trouble {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::Fault(summary) => {
                let what = Some(summary.to_string()).filter(|words| !words.is_empty());
                write!(out, "its run found a fault{}", clause(": ", what))
            }
            Self::Unfinished => out.write_str("its result is incomplete"),
        }
    }
}

impl Display for DataPath {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::Link(LinkKind { class: LinkClass::Unknown, .. }) | Self::HostLink { nominal_gb_per_s: None } => {
                out.write_str("unknown link")
            }
            Self::Link(kind) => kind.fmt(out),
            Self::ViaHost => out.write_str("via host memory"),
            Self::HostLink { nominal_gb_per_s: Some(rate) } => write!(out, "{rate} GB/s link"),
            Self::SameGpu => out.write_str("same GPU, not a link"),
            Self::GpuAndCore => out.write_str("GPU and CPU core"),
            Self::Cores => out.write_str("CPU cores, no GPU"),
        }
    }
}

impl Display for Caveat {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::Tool(method) => write!(out, "measured by {method}"),
            Self::ReadRoundTrip => out.write_str("the whole round trip of a read, not one way"),
            Self::Mean => out.write_str("a mean"),
            Self::ByLibrary => out.write_str("NCCL or RCCL"),
            Self::Size { own, usual } => write!(out, "{} in place of {}", units::size(*own), units::size(*usual)),
            Self::Setting([Some(own), Some(first)]) if own.switch().is_none() => {
                write!(out, "{} in place of {first}", in_words(own.clone()))
            }
            Self::Setting(sides) => match sides.clone().map(|side| side.map(in_words)) {
                [Some(own), _] => out.write_str(&own),
                [None, first] => write!(out, "without{}", clause(" ", first)),
            },
            Self::Runs(count) => write!(out, "the median of {count} runs"),
            Self::Ranks(count) => out.write_str(&counted(count, "rank")),
            Self::ViaHost => out.write_str("via host memory"),
            Self::Failed { count, of } => write!(out, "{count} of {} failed", counted(of, "result")),
        }
    }
}

fn in_words(setting: Setting) -> String {
    let axis = setting.axis().name().replace('_', "-");
    settings_in_words([setting]).pop().unwrap_or(format!("not {axis}"))
}
