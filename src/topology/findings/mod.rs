//! Settings that may break or slow peer access, and links that are narrower than they were built.

mod bus;
pub mod environment;
mod gpus;

use super::gpu::GpuSources;
use super::links::{MachineFacts, Pair};
use crate::alike::grouped;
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
fn group_gpus<T: Ord + Clone>(
    gpus: &[GpuSources],
    describe: impl Fn(&GpuSources) -> Option<T>,
) -> Vec<(T, Vec<&Endpoint>)> {
    let described: Vec<_> = gpus.iter().filter_map(|gpu| Some((describe(gpu)?, gpu.id()))).collect();
    let groups = grouped(&described, |(description, _)| description);
    groups.iter().map(|group| (group[0].0.clone(), group.iter().map(|&&(_, id)| id).collect())).collect()
}
