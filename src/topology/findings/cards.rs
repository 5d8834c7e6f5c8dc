//! Findings about the GPUs themselves: their fabric ports, their partitions and who else uses them.

use super::alike;
use crate::model::{Finding, Severity};
use crate::topology::gpu::Gpu;
use crate::topology::nvml::Port;

pub const MISSING_NVLINK: &str = "missing-nvlink";
pub const MISSING_XGMI: &str = "missing-xgmi";
pub const MIG: &str = "mig-slice";
pub const EXCLUSIVE: &str = "exclusive-gpu";
const BUSY: &str = "busy-gpu";

pub fn findings(gpus: &[Gpu]) -> Vec<Finding> {
    let plain = |kind, severity, applies: &dyn Fn(&Gpu) -> bool, fact: &str, advice: &str| {
        let ids: Vec<_> = gpus.iter().filter(|gpu| applies(gpu)).map(Gpu::id).collect();
        let finding = Finding::new(kind, severity, fact.replace("{}", &ids.join(", "))).advising(advice);
        (!ids.is_empty()).then(|| finding.about(ids))
    };
    let simple = [
        plain(
            MISSING_XGMI,
            Severity::Suspicion,
            &|gpu| left_out_of_hive(gpu, gpus),
            "no xGMI hive holds {}, while other GPUs of the same model are in one",
            "reseat the Infinity Fabric bridge, and look for xGMI errors in `dmesg`",
        ),
        plain(
            MIG,
            Severity::Note,
            &|gpu| gpu.mig_profile().is_some(),
            "MIG is on for {}: a slice has no NVLink and no peer access to other GPUs",
            "to test the links, use whole GPUs (`nvidia-smi -mig 0`)",
        ),
        plain(
            EXCLUSIVE,
            Severity::Note,
            &|gpu| gpu.card.as_ref().is_some_and(|card| card.exclusive),
            "only one process at a time may use {} (compute mode EXCLUSIVE_PROCESS)",
            "for two processes on one GPU, start MPS or run `nvidia-smi -c DEFAULT`",
        ),
        plain(
            BUSY,
            Severity::Suspicion,
            &|gpu| gpu.device.other_processes.is_some_and(|count| count > 0),
            "other processes are computing on {}, which can lower rates and lengthen tails",
            "measure again when the GPUs are idle",
        ),
    ];
    missing_nvlinks(gpus).into_iter().chain(simple.into_iter().flatten()).collect()
}

fn left_out_of_hive(gpu: &Gpu, gpus: &[Gpu]) -> bool {
    let mut others = gpus.iter().filter_map(|other| other.node.as_ref());
    let alone = gpu.node.as_ref().filter(|node| !node.in_hive);
    alone.is_some_and(|node| others.any(|other| other.in_hive && other.device_id == node.device_id))
}

/// Against other GPUs of the same model, since many models leave some of their ports unused by design.
fn missing_nvlinks(gpus: &[Gpu]) -> Vec<Finding> {
    let links_up = |gpu: &Gpu| {
        let ports = gpu.card.as_ref().map(|card| &card.nvlinks).filter(|ports| !ports.is_empty())?;
        Some(ports.iter().filter(|&&port| port != Port::Down).count())
    };
    let shortfall = |gpu: &Gpu| {
        let same_model = gpus.iter().filter(|other| other.id() != gpu.id() && other.device.name == gpu.device.name);
        let up = links_up(gpu)?;
        let most = same_model.filter_map(links_up).max()?;
        (up < most || up == 0).then_some((up, most))
    };
    let finding = |((up, most), ids): ((usize, usize), Vec<&str>)| {
        let names = ids.join(", ");
        let finding = if most == 0 {
            let message = format!("no NVLink is up on {names}, so their peer traffic takes PCIe");
            Finding::new(MISSING_NVLINK, Severity::Note, message)
                .advising("fit or reseat the NVLink bridges; with NVSwitch, see that nvidia-fabricmanager runs")
        } else {
            let message = format!("{up} NVLinks are up on {names}, against {most} on another GPU of the same model");
            Finding::new(MISSING_NVLINK, Severity::Suspicion, message)
                .advising("see `nvidia-smi nvlink --status` and the Xid lines of `dmesg`; reseat a bridge")
        };
        finding.about(ids)
    };
    alike(gpus, shortfall).into_iter().map(finding).collect()
}
