//! Devices, links and findings from NVML, KFD and PCI sysfs. Any source may be missing; the others still answer.

mod address;
mod amd_metrics;
mod findings;
mod gpu;
mod kfd;
mod links;
mod nics;
mod nvml;
mod pci;
mod sensors;
mod sysfs;

pub use findings::environment::environment_findings;
pub use gpu::in_tree as gpus_in_tree;
pub use kfd::discrete_gpus_in_kfd;
pub use nvml::NvmlReport;
pub use pci::{AMD, NVIDIA, discrete_gpus};
pub use sensors::{SensorLibrary, Sensors, expected_counters};

use crate::model::{Device, Facts, Finding, Link, Nic, Severity};
use gpu::{GpuSources, is_nvidia};
use links::{MachineFacts, Pair};
use std::collections::BTreeMap;
use std::path::Path;

pub struct Survey {
    pub devices: Vec<Device>,
    /// Both directions of every pair of GPUs. Only a runtime knows `peer_access`.
    pub links: Vec<Link>,
    pub nics: Vec<Nic>,
    pub findings: Vec<Finding>,
    pub drivers: BTreeMap<String, String>,
}

/// Describes the GPUs of a copied sysfs or KFD topology, and asks nothing of this machine.
pub fn survey_captured(root: &Path) -> Result<Survey, String> {
    std::fs::read_dir(root).map_err(|error| format!("cannot read {}: {error}", root.display()))?;
    let devices = gpus_in_tree(root);
    if devices.is_empty() && pci::functions(root).is_empty() {
        let expected = "a copy of /sys (with bus/pci/devices) nor of one KFD topology (with nodes/0/properties)";
        return Err(format!("{} is neither {expected}", root.display()));
    }
    Ok(survey(root, &devices, Err("a captured tree has no NVML")))
}

/// Describes GPUs from the sysfs at `root`, and from what NVML said of them or the reason why it did not.
pub fn survey(root: &Path, devices: &[Device], nvml: Result<&NvmlReport, &str>) -> Survey {
    let nodes = kfd::gpus(root);
    let nvidia_peers = devices.iter().filter(|device| is_nvidia(device)).count() > 1;
    let several_numa_nodes = root.join("devices/system/node/node1").exists();
    let nics = nics::all(root);
    let nearest_nics = nics::nearest(root, &nics, several_numa_nodes);
    let gather = |device: &Device| {
        let card = nvml.ok().and_then(|nvml| nvml.card(device)).cloned();
        let mut gpu = GpuSources::gather(root, device, &nodes, card);
        gpu.device.nic =
            gpu.position.as_ref().and_then(|position| nearest_nics.get(&position.function.address)).cloned();
        gpu
    };
    let gpus: Vec<_> = devices.iter().map(gather).collect();
    let machine = MachineFacts {
        nvml: nvml.ok(),
        nvswitch_on_bus: nvidia_peers && pci::functions(root).iter().any(pci::Function::is_nvswitch),
        several_numa_nodes,
    };
    let pairs = Pair::all(&gpus, &machine);
    Survey {
        devices: gpus.iter().map(|gpu| gpu.device.clone()).collect(),
        links: pairs.iter().map(Pair::link).collect(),
        nics,
        findings: [findings::all(&gpus, &pairs, &machine), missing_sources(&gpus, nvml.err())].concat(),
        drivers: drivers(root, nvml.ok()),
    }
}

/// What could not be looked at, so that having no findings is not mistaken for health. A lone GPU has no links to miss.
fn missing_sources(gpus: &[GpuSources], nvml_error: Option<&str>) -> Vec<Finding> {
    let note = |facts, lacks: fn(&GpuSources) -> bool| {
        let ids: Vec<_> = gpus.iter().filter(|gpu| lacks(gpu)).map(GpuSources::id).collect();
        (ids.len() > 1).then(|| Finding::new(Severity::Note, facts).about(ids))
    };
    let reason = nvml_error.unwrap_or("NVML lacks these GPUs").into();
    let notes = [
        note(Facts::NoNvml { reason }, |gpu| is_nvidia(&gpu.device) && gpu.nvml.is_none()),
        note(Facts::NoKfd, |gpu| !is_nvidia(&gpu.device) && gpu.kfd.is_none()),
        note(Facts::NoPciSysfs, |gpu| gpu.bridges().is_none()),
    ];
    notes.into_iter().flatten().collect()
}

fn drivers(root: &Path, nvml: Option<&NvmlReport>) -> BTreeMap<String, String> {
    let module = |name| sysfs::text(root.join("module").join(name).join("version"));
    let versions = [
        ("nvidia", nvml.and_then(|nvml| nvml.driver.clone()).or_else(|| module("nvidia"))),
        ("amdgpu", module("amdgpu")),
    ];
    versions.into_iter().filter_map(|(name, version)| Some((name.into(), version?))).collect()
}
