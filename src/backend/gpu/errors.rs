//! What a runtime's error code means for a measurement. Only a code that may be the link's fault is a failure.

use crate::model::Status;
use cudarc::driver::sys::CUresult::*;

// These have the same values in both runtimes.
pub const OUT_OF_MEMORY: i32 = 2;
pub const NO_DEVICE: i32 = 100;
pub const NO_BINARY_FOR_GPU: i32 = 209;
pub const PEER_ACCESS_UNSUPPORTED: i32 = 217;
pub const NOT_READY: i32 = 600;
pub const NOT_SUPPORTED: i32 = 801;

pub const NOT_PERMITTED: i32 = CUDA_ERROR_NOT_PERMITTED as i32;

const MPS_ADVICE: &str = "see the MPS daemon's log, or use fewer --ranks";

/// HIP has only the first of these, with the same meaning.
const KNOWN: [(i32, Status, &str); 11] = [
    (CUDA_ERROR_OPERATING_SYSTEM as i32, Status::Skipped, "a limit of this host was reached; see `ulimit -a`"),
    (
        CUDA_ERROR_TOO_MANY_PEERS as i32,
        Status::Unsupported,
        "without NVSwitch a GPU maps eight peers, so use fewer --devices or --route host",
    ),
    (
        CUDA_ERROR_DEVICE_UNAVAILABLE as i32,
        Status::Skipped,
        "the GPU's compute mode may admit no further process; see `nvidia-smi -q -d COMPUTE,PIDS`",
    ),
    (CUDA_ERROR_DEVICE_NOT_LICENSED as i32, Status::Unsupported, "this virtual GPU needs its licence"),
    (
        CUDA_ERROR_JIT_COMPILER_NOT_FOUND as i32,
        Status::Unsupported,
        "the driver's libnvidia-ptxjitcompiler.so.1 must be installed beside libcuda",
    ),
    (
        CUDA_ERROR_JIT_COMPILATION_DISABLED as i32,
        Status::Unsupported,
        "unset CUDA_DISABLE_PTX_JIT and CUDA_DISABLE_JIT",
    ),
    (CUDA_ERROR_UNSUPPORTED_PTX_VERSION as i32, Status::Unsupported, "this needs a newer driver"),
    (CUDA_ERROR_SYSTEM_NOT_READY as i32, Status::Failed, "with NVSwitch, see that nvidia-fabricmanager runs"),
    (
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH as i32,
        Status::Failed,
        "libcuda does not match the kernel's module; reboot after an update, or take cuda/compat off LD_LIBRARY_PATH",
    ),
    (CUDA_ERROR_MPS_MAX_CLIENTS_REACHED as i32, Status::Skipped, MPS_ADVICE),
    (CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED as i32, Status::Skipped, MPS_ADVICE),
];

/// The status of a case that met this code, and what to try.
pub fn meaning(code: i32) -> (Status, Option<&'static str>) {
    match code {
        OUT_OF_MEMORY => (Status::Skipped, None),
        NO_BINARY_FOR_GPU | PEER_ACCESS_UNSUPPORTED | NOT_SUPPORTED => (Status::Unsupported, None),
        _ => {
            let known = KNOWN.iter().find(|known| known.0 == code);
            known.map_or((Status::Failed, None), |&(_, status, advice)| (status, Some(advice)))
        }
    }
}
