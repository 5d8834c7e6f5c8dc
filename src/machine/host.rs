//! The host as results record it.

use crate::backend::cpu;
use crate::group::host_name;
use crate::model::Host;
use std::time::SystemTime;

/// Variables that can change a result. No other is ever recorded.
const VARIABLES: &[&str] = &[
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
    "NVIDIA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "HIP_LAUNCH_BLOCKING",
    "ROCR_VISIBLE_DEVICES",
    "GPU_MAX_HW_QUEUES",
    "AMD_SERIALIZE_KERNEL",
    "AMD_SERIALIZE_COPY",
    "HSA_ENABLE_PEER_SDMA",
    "HSA_ENABLE_IPC_MODE_LEGACY",
    "HSA_ENABLE_SDMA",
    "HSA_FORCE_FINE_GRAIN_PCIE",
    "HSA_NO_SCRATCH_RECLAIM",
    "HSA_OVERRIDE_GFX_VERSION",
    "NCCL_ALGO",
    "NCCL_PROTO",
    "NCCL_MIN_CTAS",
    "NCCL_MAX_CTAS",
    "NCCL_MIN_NCHANNELS",
    "NCCL_MAX_NCHANNELS",
    "NCCL_P2P_DISABLE",
    "NCCL_P2P_LEVEL",
    "NCCL_SHM_DISABLE",
    "NCCL_IB_DISABLE",
    "NCCL_NVLS_ENABLE",
    "NCCL_CUMEM_ENABLE",
];

pub fn describe_host() -> Host {
    Host {
        name: Some(host_name()),
        started: Some(humantime::format_rfc3339_seconds(SystemTime::now()).to_string()),
        kernel: Some(rustix::system::uname().release().to_string_lossy().into_owned()),
        cpu: Some(cpu::model().into()),
        drivers: Default::default(),
        nics: Vec::new(),
        environment: VARIABLES.iter().filter_map(|&name| Some((name.into(), std::env::var(name).ok()?))).collect(),
    }
}
