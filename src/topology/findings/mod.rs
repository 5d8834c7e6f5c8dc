//! Settings that may break or slow peer access, and links that are narrower than they were built.

mod bus;
pub mod environment;
mod gpus;

use super::gpu::GpuSources;
use super::links::{MachineFacts, Pair};
use crate::model::{Endpoint, Finding, Severity};

pub(super) fn all(gpus: &[GpuSources], pairs: &[Pair], machine: &MachineFacts) -> Vec<Finding> {
    let mut findings = bus::findings(gpus, pairs);
    findings.extend(gpus::findings(gpus, machine.nvswitch_on_bus));
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings
}

fn suspicion_if(matters: bool) -> Severity {
    if matters { Severity::Suspicion } else { Severity::Note }
}

/// Groups the GPUs by what `describe` gives for them, so that eight with the same fault make one finding.
fn group_gpus<T: PartialEq>(
    gpus: &[GpuSources],
    describe: impl Fn(&GpuSources) -> Option<T>,
) -> Vec<(T, Vec<&Endpoint>)> {
    let mut groups: Vec<(T, Vec<&Endpoint>)> = Vec::new();
    for (description, gpu) in gpus.iter().filter_map(|gpu| Some((describe(gpu)?, gpu))) {
        match groups.iter_mut().find(|(known, _)| *known == description) {
            Some((_, ids)) => ids.push(gpu.id()),
            None => groups.push((description, vec![gpu.id()])),
        }
    }
    groups
}
