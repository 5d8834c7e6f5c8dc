//! Findings about the GPUs themselves: their fabric ports, their partitions and who else uses them.

use super::group_gpus;
use crate::model::{Endpoint, Facts, Finding, Severity};
use crate::topology::gpu::GpuSources;

pub fn findings(gpus: &[GpuSources], nvswitch_on_bus: bool) -> Vec<Finding> {
    let where_true = |severity, facts, applies: &dyn Fn(&GpuSources) -> bool| {
        let ids: Vec<_> = gpus.iter().filter(|gpu| applies(gpu)).map(GpuSources::id).collect();
        (!ids.is_empty()).then(|| Finding::new(severity, facts).about(ids))
    };
    let simple = [
        where_true(Severity::Suspicion, Facts::MissingXgmi, &|gpu| left_out_of_hive(gpu, gpus)),
        where_true(Severity::Note, Facts::MigSlice, &|gpu| gpu.mig_profile().is_some()),
        where_true(Severity::Note, Facts::ExclusiveGpu, &|gpu| gpu.nvml.as_ref().is_some_and(|card| card.exclusive)),
        where_true(Severity::Suspicion, Facts::BusyGpu, &|gpu| gpu.device.other_processes > Some(0)),
        where_true(Severity::Unmeasured, Facts::ConfidentialComputing, &|gpu| {
            gpu.nvml.as_ref().is_some_and(|card| card.is_confidential)
        }),
    ];
    missing_nvlinks(gpus, nvswitch_on_bus).into_iter().chain(simple.into_iter().flatten()).collect()
}

fn left_out_of_hive(gpu: &GpuSources, gpus: &[GpuSources]) -> bool {
    let mut others = gpus.iter().filter_map(|other| other.kfd.as_ref());
    let alone = gpu.kfd.as_ref().filter(|node| !node.in_hive);
    alone.is_some_and(|node| others.any(|other| other.in_hive && other.device_id == node.device_id))
}

/// On NVSwitch every port should be up. Elsewhere many stay unused by design, so a GPU is held only against others of
/// its model, and one with no link at all may simply have no bridge.
fn missing_nvlinks(gpus: &[GpuSources], nvswitch_on_bus: bool) -> Vec<Finding> {
    let with_ports = || gpus.iter().filter(|gpu| !gpu.ports().is_empty());
    let shortfall = |gpu: &GpuSources| {
        let same_model = || with_ports().filter(|other| other.device.name == gpu.device.name);
        let on_switch = nvswitch_on_bus || same_model().any(GpuSources::is_on_nvswitch);
        let most = if on_switch { gpu.switch_ports() } else { same_model().map(GpuSources::nvlinks_up).max()? };
        let up = gpu.nvlinks_up();
        let is_short = up < most || up == 0 && same_model().count() > 1;
        (is_short && !gpu.ports().is_empty()).then_some((up, most, on_switch))
    };
    let finding = |((up, most, on_switch), ids): (_, Vec<&Endpoint>)| {
        let severity = match (on_switch, up) {
            (true, _) => Severity::Fail,
            (false, 0) => Severity::Note,
            (false, _) => Severity::Suspicion,
        };
        let all_gpus = ids.len() == with_ports().count() && ids.len() > 1;
        Finding::new(severity, Facts::MissingNvlink { up, most, on_switch, all_gpus }).about(ids)
    };
    group_gpus(gpus, shortfall).into_iter().map(finding).collect()
}
