//! The calls that CUDA's driver interface and HIP have in common, up to their names.

use super::errors;
use crate::backend::library::functions;
use crate::backend::{Address, IpcHandle};
use crate::error::{Fault, Outcome};
use crate::model::Cause;
use std::ffi::{CStr, c_char};

/// An opaque pointer of the runtime's: a context, module, function, stream, event or graph.
pub type Handle = usize;

pub const CUDA_SPELLING: usize = 0;
pub const HIP_SPELLING: usize = 1;

// These have the same values in both runtimes.
pub const HOST_PORTABLE_AND_MAPPED: u32 = 1 | 2;
pub const ATTACH_GLOBAL: u32 = 1;
pub const IPC_LAZY_ENABLE_PEER_ACCESS: u32 = 1;
pub const STREAM_NON_BLOCKING: u32 = 1;
pub const CAPTURE_THREAD_LOCAL: u32 = 1;
pub const LAUNCH_PARAM_BUFFER_POINTER: usize = 1;
pub const LAUNCH_PARAM_BUFFER_SIZE: usize = 2;

functions! {
    Api {
        init(u32) = "cuInit" | "hipInit";
        error_text(i32, *mut *const c_char) = "cuGetErrorString" | "hipDrvGetErrorString";
        device_count(*mut i32) = "cuDeviceGetCount" | "hipGetDeviceCount";
        device(*mut i32, i32) = "cuDeviceGet" | "hipDeviceGet";
        device_name(*mut u8, i32, i32) = "cuDeviceGetName" | "hipDeviceGetName";
        device_uuid(*mut [u8; 16], i32) = "cuDeviceGetUuid_v2" | "hipDeviceGetUuid";
        device_pci(*mut u8, i32, i32) = "cuDeviceGetPCIBusId" | "hipDeviceGetPCIBusId";
        device_memory(*mut u64, i32) = "cuDeviceTotalMem_v2" | "hipDeviceTotalMem";
        can_access_peer(*mut i32, i32, i32) = "cuDeviceCanAccessPeer" | "hipDeviceCanAccessPeer";

        memory_info(*mut u64, *mut u64) = "cuMemGetInfo_v2" | "hipMemGetInfo";
        allocate(*mut Address, u64) = "cuMemAlloc_v2" | "hipMalloc";
        allocate_managed(*mut Address, u64, u32) = "cuMemAllocManaged" | "hipMallocManaged";
        free(Address) = "cuMemFree_v2" | "hipFree";
        allocate_host(*mut u64, u64, u32) = "cuMemHostAlloc" | "hipHostMalloc";
        free_host(u64) = "cuMemFreeHost" | "hipHostFree";
        register_host(u64, usize, u32) = "cuMemHostRegister_v2" | "hipHostRegister";
        unregister_host(u64) = "cuMemHostUnregister" | "hipHostUnregister";
        address_of_host(*mut Address, u64, u32) = "cuMemHostGetDevicePointer_v2" | "hipHostGetDevicePointer";
        export(*mut IpcHandle, Address) = "cuIpcGetMemHandle" | "hipIpcGetMemHandle";
        import(*mut Address, IpcHandle, u32) = "cuIpcOpenMemHandle_v2" | "hipIpcOpenMemHandle";
        close_import(Address) = "cuIpcCloseMemHandle" | "hipIpcCloseMemHandle";

        load_module(*mut Handle, *const u8) = "cuModuleLoadData" | "hipModuleLoadData";
        function(*mut Handle, Handle, *const c_char) = "cuModuleGetFunction" | "hipModuleGetFunction";
        launch(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut usize, *mut usize)
            = "cuLaunchKernel" | "hipModuleLaunchKernel";

        create_stream(*mut Handle, u32) = "cuStreamCreate" | "hipStreamCreateWithFlags";
        destroy_stream(Handle) = "cuStreamDestroy_v2" | "hipStreamDestroy";
        query_stream(Handle) = "cuStreamQuery" | "hipStreamQuery";
        create_event(*mut Handle, u32) = "cuEventCreate" | "hipEventCreateWithFlags";
        destroy_event(Handle) = "cuEventDestroy_v2" | "hipEventDestroy";
        record_event(Handle, Handle) = "cuEventRecord" | "hipEventRecord";
        elapsed_ms(*mut f32, Handle, Handle) = "cuEventElapsedTime" | "hipEventElapsedTime";

        begin_capture(Handle, u32) = "cuStreamBeginCapture_v2" | "hipStreamBeginCapture";
        end_capture(Handle, *mut Handle) = "cuStreamEndCapture" | "hipStreamEndCapture";
        destroy_graph(Handle) = "cuGraphDestroy" | "hipGraphDestroy";
        instantiate(*mut Handle, Handle, u64) = "cuGraphInstantiateWithFlags" | "hipGraphInstantiateWithFlags";
        upload(Handle, Handle) = "cuGraphUpload" | "hipGraphUpload";
        replay(Handle, Handle) = "cuGraphLaunch" | "hipGraphLaunch";
        destroy_instance(Handle) = "cuGraphExecDestroy" | "hipGraphExecDestroy";
    }
}

impl Api {
    pub fn check(&self, call: &str, code: i32) -> Outcome {
        if code == 0 {
            return Ok(());
        }
        let mut text = std::ptr::null();
        // SAFETY: the runtime leaves the pointer null or points it at a static C string.
        let text = unsafe {
            (self.error_text.pointer)(code, &raw mut text);
            if text.is_null() { "unknown error".into() } else { CStr::from_ptr(text).to_string_lossy() }
        };
        let (status, advice) = errors::meaning(code);
        let advice = advice.map(|advice| format!("; {advice}")).unwrap_or_default();
        let cause = Cause::Call { name: call.into(), code };
        Err(Fault::new(status, format!("{call}: {text} ({code}){advice}")).caused_by(cause))
    }

    /// Starts the runtime. `maker` names the GPUs that it would find.
    pub fn start(&self, maker: &str) -> Outcome {
        // SAFETY: takes only flags, which must be 0.
        match self.init.traced(|init| unsafe { init(0) }) {
            errors::NO_DEVICE => Err(Fault::unsupported(format!("the runtime finds no {maker} GPU"))),
            code => self.check(self.init.name, code),
        }
    }
}
