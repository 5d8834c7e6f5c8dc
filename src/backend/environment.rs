//! Variables that a worker needs before it loads its runtime.

use super::{DeviceInfo, Vendor};
use std::env;

/// The most that NVIDIA's driver gives a process.
const MOST_QUEUES: usize = 32;
/// Latency under load takes this many.
const FEWEST_STREAMS: usize = 3;

/// RCCL exits on MI300X without it. The user's own value is left alone.
pub const NO_SCRATCH_RECLAIM: (&str, &str) = ("HSA_NO_SCRATCH_RECLAIM", "1");

type Variable = (&'static str, String);

/// `ranks` share this device, and the job has `devices` in all.
pub fn environment(device: &DeviceInfo, ranks: usize, devices: usize) -> Vec<Variable> {
    let threads = if device.abilities.processes_overlap { 1 } else { ranks };
    // A rank may copy to all of its peers at once. Every further queue slows the opening of a context.
    let streams = (threads * (devices.max(ranks) - 1).max(FEWEST_STREAMS)).min(MOST_QUEUES);
    match device.id.vendor {
        Vendor::Cuda => nccl_on_one_gpu(ranks).chain([queues("CUDA_DEVICE_MAX_CONNECTIONS", 8, streams)]).collect(),
        // Without the first, a card outside an xGMI hive silently gives coarse memory, where a poll may never see its flag.
        Vendor::Hip => vec![
            ("HSA_FORCE_FINE_GRAIN_PCIE", "1".into()),
            queues("GPU_MAX_HW_QUEUES", 4, streams),
            (NO_SCRATCH_RECLAIM.0, env::var(NO_SCRATCH_RECLAIM.0).unwrap_or(NO_SCRATCH_RECLAIM.1.into())),
        ],
        Vendor::Cpu => Vec::new(),
    }
}

/// Streams that share a hardware queue take turns, so their transfers look slow and their waits may never end.
/// Training environments often allow only one or two queues, so the user's value can only raise the number.
fn queues(name: &'static str, by_default: usize, streams: usize) -> Variable {
    let chosen = env::var(name).ok().and_then(|text| text.parse().ok());
    (name, chosen.unwrap_or(by_default).max(streams).to_string())
}

/// A value that the user has set is left alone.
fn nccl_on_one_gpu(ranks: usize) -> impl Iterator<Item = Variable> {
    let allowed = (ranks > 1).then(|| ("NCCL_MULTI_RANK_GPU_ENABLE", "1".into()));
    // The kernels of all ranks must fit on the GPU at once.
    let narrowed = (ranks > 2).then(|| ("NCCL_MAX_CTAS", (64 / ranks).max(1).to_string()));
    allowed.into_iter().chain(narrowed).filter(|(name, _)| env::var_os(name).is_none())
}
