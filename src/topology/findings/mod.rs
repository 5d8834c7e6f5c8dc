//! Settings that break or slow peer access. None is proof of a fault, so none fails a run.

pub mod bus;
pub mod cards;
pub mod environment;

use super::gpu::Gpu;
use super::links::Pair;
use crate::model::{Finding, Severity};

pub(super) fn all(gpus: &[Gpu], pairs: &[Pair]) -> Vec<Finding> {
    let mut findings = bus::findings(gpus, pairs);
    findings.extend(cards::findings(gpus));
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings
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
