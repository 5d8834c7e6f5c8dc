//! Environment variables that change a result.

use crate::model::VariableEffect::{self, *};
use crate::model::{Facts, Finding, Severity, Variable};
use std::collections::BTreeMap;

/// A variable, the value that has the effect (`None` for any but 0), and the effect.
const EFFECTS: [(&str, Option<&str>, VariableEffect); 10] = [
    ("CUDA_LAUNCH_BLOCKING", None, BlockingLaunches),
    ("HIP_LAUNCH_BLOCKING", None, BlockingLaunches),
    ("AMD_SERIALIZE_KERNEL", None, BlockingLaunches),
    ("AMD_SERIALIZE_COPY", None, BlockingCopies),
    ("HSA_ENABLE_SDMA", Some("0"), NoCopyEngine),
    ("HSA_ENABLE_PEER_SDMA", Some("0"), NoPeerCopyEngine),
    ("NCCL_P2P_DISABLE", None, NoCclPeerAccess),
    ("NCCL_SHM_DISABLE", None, NoCclSharedMemory),
    ("HSA_ENABLE_IPC_MODE_LEGACY", Some("0"), DmaBufIpc),
    ("HSA_ENABLE_IPC_MODE_LEGACY", Some("1"), LegacyIpc),
];

pub fn environment_findings(environment: &BTreeMap<String, String>) -> Vec<Finding> {
    let finding = |(name, trigger, effect): (&str, Option<&str>, VariableEffect)| {
        let value = environment.get(name)?.trim();
        let applies = trigger.map_or(!matches!(value, "" | "0"), |trigger| value == trigger);
        let variable = Variable { name: name.into(), value: value.into(), effect };
        let can_break_ipc = matches!(effect, DmaBufIpc | LegacyIpc);
        let facts = if can_break_ipc { Facts::EnvironmentIpc(variable) } else { Facts::Environment(variable) };
        applies.then(|| Finding::new(Severity::Note, facts))
    };
    EFFECTS.into_iter().filter_map(finding).collect()
}
