//! Findings about the GPUs themselves: their fabric ports, their partitions and who else uses them.

use super::{alike, suspicion_if};
use crate::model::{Endpoint, Facts, Finding, Severity};
use crate::topology::gpu::Gpu;
use crate::topology::nvml::Port;

pub fn findings(gpus: &[Gpu]) -> Vec<Finding> {
    let where_true = |severity, facts, applies: &dyn Fn(&Gpu) -> bool| {
        let ids: Vec<_> = gpus.iter().filter(|gpu| applies(gpu)).map(Gpu::id).collect();
        (!ids.is_empty()).then(|| Finding::new(severity, facts).about(ids))
    };
    let simple = [
        where_true(Severity::Suspicion, Facts::MissingXgmi, &|gpu| left_out_of_hive(gpu, gpus)),
        where_true(Severity::Note, Facts::MigSlice, &|gpu| gpu.mig_profile().is_some()),
        where_true(Severity::Note, Facts::ExclusiveGpu, &|gpu| gpu.card.as_ref().is_some_and(|card| card.exclusive)),
        where_true(Severity::Suspicion, Facts::BusyGpu, &|gpu| gpu.device.other_processes > Some(0)),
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
    let finding = |((up, most), ids): (_, Vec<&Endpoint>)| {
        Finding::new(suspicion_if(most > 0), Facts::MissingNvlink { up, most }).about(ids)
    };
    alike(gpus, shortfall).into_iter().map(finding).collect()
}
