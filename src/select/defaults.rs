//! The devices that a run uses where the user names none.

use crate::backend::{DeviceInfo, cpu};
use crate::error::Error;
use crate::machine::{Machine, cores};
use crate::model::{Finding, Severity};
use itertools::Itertools;

/// The machine's GPUs. Only where it has none, not even unusable ones, up to `cores` CPU cores.
pub fn default_devices(machine: &Machine, cores: usize) -> Vec<DeviceInfo> {
    let gpus = machine.default_gpus();
    let unusable = machine.unusable_gpus();
    if gpus.is_empty() && unusable.iter().all(|finding| finding.severity == Severity::Note) {
        return machine.cores.iter().take(cores).map(|&core| cpu::describe(core)).collect();
    }
    gpus
}

/// All the default devices, or an error that says why there are none.
pub fn usable_devices(machine: &Machine) -> Result<Vec<DeviceInfo>, Error> {
    let explain = |finding: Finding| {
        let wording = finding.wording();
        wording.advice.iter().fold(wording.message, |text, advice| format!("{text}\ntry: {advice}"))
    };
    let devices = Some(default_devices(machine, usize::MAX)).filter(|devices| !devices.is_empty());
    let unusable = machine.unusable_gpus();
    let error = if unusable.iter().any(|finding| finding.severity == Severity::Fail) {
        Error::Failed
    } else {
        Error::Unmeasured
    };
    devices.ok_or_else(|| error(unusable.into_iter().map(explain).join("\n")))
}

/// The core that a lone GPU exchanges messages with. The first core is avoided, since it serves most interrupts.
pub fn core_beside(gpu: &DeviceInfo, machine: &Machine) -> DeviceInfo {
    let near = cores::near(gpu, &machine.cores);
    cpu::describe(*near.get(1).unwrap_or(&near[0]))
}
