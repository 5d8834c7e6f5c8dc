//! Settings that may break or slow peer access, and links that are narrower than they were built.

mod bus;
mod cards;
pub mod environment;

use super::gpu::Gpu;
use super::links::{Pair, Surroundings};
use crate::model::{Endpoint, Finding, Severity};

pub(super) fn all(gpus: &[Gpu], pairs: &[Pair], around: &Surroundings) -> Vec<Finding> {
    let mut findings = bus::findings(gpus, pairs);
    findings.extend(cards::findings(gpus, around.nvswitch_on_bus));
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings
}

fn suspicion_if(matters: bool) -> Severity {
    if matters { Severity::Suspicion } else { Severity::Note }
}

/// Groups the GPUs by what `describe` gives for them, so that eight with the same fault make one finding.
fn alike<T: PartialEq>(gpus: &[Gpu], describe: impl Fn(&Gpu) -> Option<T>) -> Vec<(T, Vec<&Endpoint>)> {
    let mut groups: Vec<(T, Vec<&Endpoint>)> = Vec::new();
    for (said, gpu) in gpus.iter().filter_map(|gpu| Some((describe(gpu)?, gpu))) {
        match groups.iter_mut().find(|(known, _)| *known == said) {
            Some((_, ids)) => ids.push(gpu.id()),
            None => groups.push((said, vec![gpu.id()])),
        }
    }
    groups
}
