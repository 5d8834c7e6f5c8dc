//! Environment variables that change a result.

use crate::model::{Finding, Severity};
use std::collections::BTreeMap;

pub const BREAKING: &str = "environment-ipc";
const CHANGING: &str = "environment";

/// A variable, the value that has the effect (`None` for any but 0), the kind of finding, and the effect.
const EFFECTS: [(&str, Option<&str>, &str, &str); 10] = [
    ("CUDA_LAUNCH_BLOCKING", None, CHANGING, "makes every launch wait, so nothing is queued or overlapped"),
    ("HIP_LAUNCH_BLOCKING", None, CHANGING, "makes every launch wait, so nothing is queued or overlapped"),
    ("AMD_SERIALIZE_KERNEL", None, CHANGING, "makes every launch wait, so nothing is queued or overlapped"),
    ("AMD_SERIALIZE_COPY", None, CHANGING, "makes every copy wait, so nothing is queued or overlapped"),
    ("HSA_ENABLE_SDMA", Some("0"), CHANGING, "has kernels do the copy engine's work"),
    ("HSA_ENABLE_PEER_SDMA", Some("0"), CHANGING, "has kernels do the copy engine's work between GPUs"),
    ("NCCL_P2P_DISABLE", None, CHANGING, "keeps NCCL and RCCL off the peer links, though not p2pbench's own tests"),
    ("NCCL_SHM_DISABLE", None, CHANGING, "keeps NCCL and RCCL off shared host memory"),
    ("HSA_ENABLE_IPC_MODE_LEGACY", Some("0"), BREAKING, "shares memory by DMA-BUF, which older drivers cannot"),
    ("HSA_ENABLE_IPC_MODE_LEGACY", Some("1"), BREAKING, "shares memory the old way, which some drivers have dropped"),
];

pub fn environment_findings(environment: &BTreeMap<String, String>) -> Vec<Finding> {
    let finding = |(name, trigger, kind, effect): (&str, Option<&str>, &str, &str)| {
        let value = environment.get(name)?.trim();
        let applies = trigger.map_or(!matches!(value, "" | "0"), |trigger| value == trigger);
        let finding = Finding::new(kind, Severity::Note, format!("{name}={value} {effect}"));
        applies.then(|| finding.advising(format!("unset {name}, unless your jobs run with it too")))
    };
    EFFECTS.into_iter().filter_map(finding).collect()
}
