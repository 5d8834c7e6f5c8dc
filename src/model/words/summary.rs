//! The verdict line of every kind of document.

use super::clause;
use crate::model::*;
use crate::units::{self, counted};
use itertools::Itertools;
use std::fmt::{Display, Formatter, Result};

impl Display for Summary {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::Saved(words) => out.write_str(words),
            Self::Verified { paths: None, results: 0, .. } => out.write_str("no transfer was started"),
            Self::Verified { paths, results, caveats } => {
                let allowed = |finding: &Finding| if finding.allowed { "allowed: " } else { "" };
                let caveats = caveats.iter().map(|finding| format!("{}{finding}", allowed(finding)));
                let results = (*results > 0).then(|| format!("{}, every byte verified", counted(results, "result")));
                out.write_str(&paths.iter().map(VerifiedPaths::to_string).chain(results).chain(caveats).join("; "))
            }
            Self::Result { case, fault, others, hint } => {
                let reason = if fault.reason.is_empty() { "no reason given" } else { &fault.reason };
                let more = if *others > 0 { format!(" (and {others} more)") } else { String::new() };
                write!(out, "{case}: {}: {reason}{more}{}", fault.status, clause("; ", hint.as_ref()))
            }
            Self::BrokenPeerAccess(broken, hint) => write!(out, "{broken}{}", clause("; ", hint.as_ref())),
            Self::BrokenSharing(broken, hint) => write!(out, "{broken}{}", clause("; ", hint.as_ref())),
            Self::Finding(finding) => finding.fmt(out),
            Self::Cluster(summary) => summary.fmt(out),
            Self::Unfinished => out.write_str("the run did not finish"),
            Self::Topology { devices: 0, .. } => out.write_str("no GPU was found"),
            Self::Topology { suspicions, .. } => {
                let found = if *suspicions == 0 {
                    "nothing suspicious was seen".into()
                } else {
                    counted(suspicions, "suspicion")
                };
                write!(out, "{found}; `p2pbench check` tells whether data arrives intact")
            }
            Self::Imported { tool, content: ImportedContent::Topology } => write!(out, "topology from {tool}"),
            Self::Imported { tool, content: ImportedContent::Measurements } => write!(out, "{tool} reported no error"),
            Self::DryRun { cases, results } => {
                write!(out, "{} with {}; nothing was measured", counted(cases, "case"), counted(results, "result"))
            }
            Self::LongRun { endurance, problem } => {
                problem.iter().try_for_each(|problem| write!(out, "{problem}; "))?;
                let worst = clause("; the worst is ", endurance.worst_interval.as_ref());
                write!(out, "{}, {}{worst}", counted(endurance.intervals, "interval"), endurance.period)
            }
        }
    }
}

impl Display for VerifiedPaths {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let and_host = if self.host { " and host route" } else { "" };
        match (self.granted, self.denied) {
            (0, 0) if !self.local.is_empty() => {
                let ways = self.local.iter().map(|sharing| sharing.title()).join(" and ");
                write!(out, "{ways} on one GPU{and_host} verified")
            }
            (0, 0) => write!(out, "host route verified"),
            (0, _) => write!(out, "no peer access; host route verified"),
            (granted, 0) => write!(out, "peer access{and_host} verified for all {granted} ordered pairs"),
            (granted, denied) => {
                write!(
                    out,
                    "peer access verified for {granted} ordered pairs and denied for {denied}; host route verified"
                )
            }
        }?;
        out.write_str(if self.multicast { "; multicast verified" } else { "" })
    }
}

fn what_happened(status: Status) -> &'static str {
    match status {
        Status::Corrupt => "is corrupt",
        Status::Timeout => "timed out",
        _ => "failed",
    }
}

impl Display for BrokenSharing {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let Self { fails, works, pair: [from, to], failing_pairs, .. } = self;
        write!(out, "sharing memory by {} from {from} to {to} {}", fails.title(), what_happened(self.status))?;
        if *failing_pairs > 1 {
            write!(out, " ({failing_pairs} ordered pairs fail)")?;
        }
        write!(out, ", while data arrives intact by {}; ", works.title())?;
        let vendor = from.vendor().unwrap_or(Vendor::Cuda);
        match fails {
            Sharing::Vmm => write!(out, "set NCCL_CUMEM_ENABLE=0, which keeps {} to IPC", vendor.library()),
            Sharing::Fabric => write!(out, "see that IMEX runs, or set NCCL_MNNVL_ENABLE=0"),
            Sharing::Ipc => write!(
                out,
                "programs that open IPC handles will fail; keep {} to VMM with NCCL_CUMEM_ENABLE=1, \
                 and measure with --sharing {works}",
                vendor.library()
            ),
        }
    }
}

impl Display for BrokenPeerAccess {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let Self { mechanism, pair: [from, to], failing_pairs, untried_pairs, .. } = self;
        let happened = what_happened(self.status);
        write!(out, "do not trust peer access: {mechanism} from {from} to {to} {happened}")?;
        if *failing_pairs > 1 {
            let common = clause(", all with ", self.common_device.as_ref());
            let rest = if *untried_pairs > 0 { format!("; {untried_pairs} were not tried") } else { String::new() };
            write!(out, " ({failing_pairs} ordered pairs fail{common}{rest})")?;
        }
        out.write_str(match self.host_route_works {
            Some(false) => "; the host route fails too, so keep jobs off these GPUs",
            Some(true) => "; the host route works",
            None => "; test the host route with --route host",
        })?;
        out.write_str(&clause("; ", self.remedy.as_ref()))
    }
}

impl Display for Hint {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::IpcMode(value) => match value.as_deref() {
                None => write!(out, "{} is unset: try 0, and then 1", Self::IPC_MODE),
                Some("0") => write!(out, "{} is 0: try 1", Self::IPC_MODE),
                Some(value) => write!(out, "{} is {value}: try 0", Self::IPC_MODE),
            },
            Self::Remedy(remedy) => remedy.fmt(out),
            Self::Suspects { likeliest, kinds } => {
                let names = kinds.iter().map(|&kind| as_suspect(kind)).join(", then ");
                write!(out, "suspect {names}{}", clause(": ", likeliest.wording().advice))
            }
        }
    }
}

/// What to call a finding as the cause of a failure.
fn as_suspect(kind: FindingKind) -> String {
    let name = match kind {
        FindingKind::MigSlice => "MIG",
        FindingKind::TranslatingIommu => "a translating IOMMU",
        FindingKind::AcsRedirect => "ACS",
        FindingKind::AcsUnknown => "ACS (unreadable without root)",
        FindingKind::SmallBar => "a small BAR",
        FindingKind::MissingNvlink => "a missing NVLink",
        FindingKind::MissingXgmi => "a missing xGMI link",
        FindingKind::EnvironmentIpc => "an environment variable",
        FindingKind::ExclusiveGpu => "the exclusive compute mode",
        other => return other.to_string(),
    };
    name.into()
}

/// Such as "1.2 TiB verified, 0 errors".
impl Display for Period {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "{} verified, {}", units::size(self.bytes_verified), faults(self.errors, self.limits_missed))
    }
}

fn faults(errors: u64, limits_missed: u64) -> String {
    counted(errors, "error") + &clause(", ", (limits_missed > 0).then(|| counted(limits_missed, "missed limit")))
}

impl Display for WorstInterval {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "interval {}, from {}: {}", self.number, self.started, self.why)
    }
}

impl Display for WorstBecause {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::Faults { errors, limits_missed } => out.write_str(&faults(*errors, *limits_missed)),
            Self::Slowest { case, slowdown } => {
                write!(out, "{case} took {:.0}% longer than its median", (slowdown - 1.0).max(0.0) * 100.0)
            }
            Self::OnlyOne => out.write_str("it is the only one"),
            Self::Saved(words) => out.write_str(words),
        }
    }
}
