//! Settings that break or slow peer access. None is proof of a fault, so none fails a run.

mod bus;
mod cards;
mod environment;

pub use environment::environment_findings;

use super::gpu::Gpu;
use super::links::Pair;
use crate::record::{Finding, Severity};

/// The kinds that can explain wrong data, a stall or refused access, likeliest first. The rest only cost speed.
const CAUSES_OF_FAILURE: [&str; 9] = [
    cards::MIG,
    bus::IOMMU,
    bus::ACS,
    bus::SMALL_BAR,
    cards::MISSING_NVLINK,
    cards::MISSING_XGMI,
    cards::EXCLUSIVE,
    environment::BREAKING,
    bus::ACS_UNKNOWN,
];

pub(super) fn all(gpus: &[Gpu], pairs: &[Pair]) -> Vec<Finding> {
    let mut findings = bus::findings(gpus, pairs);
    findings.extend(cards::findings(gpus));
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings
}

/// The findings that may explain why a transfer among `devices` failed, likeliest first.
pub fn suspects<'a>(findings: &'a [Finding], devices: &[String]) -> Vec<&'a Finding> {
    let bears =
        |finding: &&Finding| finding.devices.is_empty() || finding.devices.iter().any(|id| devices.contains(id));
    let of_kind = |kind| findings.iter().filter(move |finding| finding.kind == kind);
    let mut suspects: Vec<_> = CAUSES_OF_FAILURE.into_iter().flat_map(of_kind).filter(bears).collect();
    suspects.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    suspects
}

fn suspicion_if(matters: bool) -> Severity {
    if matters { Severity::Suspicion } else { Severity::Note }
}

/// The GPUs of which `describe` says something, gathered by what it says, so that eight alike make one finding.
fn alike<T: PartialEq>(gpus: &[Gpu], describe: impl Fn(&Gpu) -> Option<T>) -> Vec<(T, Vec<&str>)> {
    let mut groups: Vec<(T, Vec<&str>)> = Vec::new();
    for (said, gpu) in gpus.iter().filter_map(|gpu| Some((describe(gpu)?, gpu))) {
        match groups.iter_mut().find(|(known, _)| *known == said) {
            Some((_, ids)) => ids.push(gpu.id()),
            None => groups.push((said, vec![gpu.id()])),
        }
    }
    groups
}
