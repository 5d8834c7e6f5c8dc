//! `--allow` and `--fail-on`: what the user says about kinds of finding.

use crate::model::{Document, Finding, FindingKind, Severity};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::{Deserialize, Serialize};

/// The findings that can be allowed: those about the machine. Wrong data, a stall and a missed limit cannot be.
const KINDS: [&str; 24] = [
    "acs-redirect",
    "acs-unknown",
    "busy-gpu",
    "confidential-computing",
    "environment",
    "error-counter",
    "exclusive-gpu",
    "fabric-down",
    "ipc-mode",
    "lagging-link",
    "mig-slice",
    "missing-gpu",
    "missing-nvlink",
    "missing-xgmi",
    "multicast-failed",
    "narrow-link",
    "peer-access-denied",
    "separate-domains",
    "slow-link",
    "slow-pcie",
    "slow-rail",
    "slowdown",
    "small-bar",
    "translating-iommu",
];

fn kinds() -> impl TypedValueParser<Value = FindingKind> {
    PossibleValuesParser::new(KINDS).try_map(|kind| kind.parse::<FindingKind>())
}

#[derive(Args, Clone, Debug, Default, Serialize, Deserialize)]
#[command(next_help_heading = "Verdict")]
pub struct Allowances {
    /// Turn this kind of finding, and the slowness that it causes, into a note: for a rig that is so by design
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = kinds())]
    pub allow: Vec<FindingKind>,

    /// Fail on this kind of finding even where it is a note or a suspicion, unless --allow names it
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = kinds(), hide_possible_values = true)]
    pub fail_on: Vec<FindingKind>,
}

impl Allowances {
    fn adjust(&self, finding: &mut Finding) {
        let cause = finding.explanation().and_then(|cause| cause.finding_kind());
        if [finding.kind()].iter().chain(&cause).any(|kind| self.allow.contains(kind)) {
            finding.allowed |= finding.severity > Severity::Note;
            finding.severity = Severity::Note;
        } else if self.fail_on.contains(&finding.kind()) {
            finding.severity = Severity::Fail;
        }
    }

    pub fn apply(&self, document: &mut Document) {
        document.findings.iter_mut().for_each(|finding| self.adjust(finding));
    }
}
