//! Limits, and how the results fared against them.

use super::clause;
use crate::model::*;
use crate::units::counted;
use itertools::Itertools;
use std::fmt::{Display, Formatter, Result};

impl BoundKind {
    /// A figure of this kind, with its unit.
    fn text(self, figure: f64) -> String {
        match self {
            Self::MinBandwidth | Self::MinAlgbw | Self::MinBusbw => Metric::GbPerS.text(figure),
            Self::MinSignalRate => Metric::SignalsPerS.text(figure),
            Self::MaxP50 | Self::MaxP99 | Self::MaxP999 => Metric::TimeNs.text(figure),
            Self::MaxLag => format!("{:.1}%", figure * 100.0),
        }
    }
}

impl Display for Bound {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "{} {}", self.kind, self.kind.text(self.value))
    }
}

impl Display for LimitId {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "{} for {}", self.bound, self.scope)
    }
}

impl Between {
    fn phrase(self) -> &'static str {
        match self {
            Self::Gpus => "between GPUs",
            Self::GpuAndHost => "between a GPU and the host",
            Self::SameGpu => "within a GPU",
            Self::Cores => "between CPU cores",
        }
    }
}

impl LimitResults {
    /// `verb` is what these results did to the bound, such as "met by".
    pub(super) fn sentence(&self, verb: &str) -> String {
        let Self { limit, count, covered, worst_case, .. } = self;
        let tries = [Some(self.first_try), self.second_try].into_iter().flatten();
        let figures = tries.map(|figure| limit.bound.kind.text(figure)).join(", then ");
        let common = clause(", all with ", self.common_gpu.as_ref().map(|(gpu, address)| format!("{gpu} ({address})")));
        let which = if *count > 1 { "; the worst is" } else { ":" };
        format!("{limit} is {verb} {count} of {covered}{common}{which} {worst_case}, at {figures}")
    }
}

impl ExpectedGpus {
    fn expectation(self) -> String {
        format!("the profile expects {}", counted(self.expected, "GPU"))
    }
}

impl Display for MissedLimit {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::Bound(results) => out.write_str(&results.sentence("missed by")),
            Self::Gpus(gpus) => write!(out, "{}, and this machine has {}", gpus.expectation(), gpus.installed),
        }
    }
}

impl Display for UnmeasuredLimit {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::Results { limit, count, covered, first_case, why } => {
                write!(out, "{limit} is untested for {count} of {covered}, such as {first_case}: {why}")
            }
            Self::NoMatch { limit, between, .. } => write!(out, "{limit} matches no result {}", between.phrase()),
            Self::Gpus(gpus) => {
                write!(
                    out,
                    "{}, and tested {} of the {} in this machine",
                    gpus.expectation(),
                    gpus.tested,
                    gpus.installed
                )
            }
        }
    }
}

impl UnmeasuredLimit {
    pub(super) fn advice(&self) -> Option<String> {
        let Self::NoMatch { between, would_match, .. } = self else { return None };
        Some(match would_match {
            Some(other) => format!("to judge results that are not {}, add between = \"{other}\"", between.phrase()),
            None => "see what the profile measures with --dry-run".into(),
        })
    }
}

impl Display for Untested {
    fn fmt(&self, out: &mut Formatter) -> Result {
        out.write_str(match self {
            Self::Fault(reason) => reason,
            Self::NoEqualLink => "no other link is known to be of its class and width",
            Self::UnknownLink => "the class or width of its link is unknown",
            Self::Emulated => "its switch channels were emulated",
            Self::WentThroughHost => "it went through the host, not over the link",
        })
    }
}
