//! Our declarations against bindings that others generated from the vendors' headers.

use super::gpu::api::{self, Api, CUDA_SPELLING, HIP_SPELLING};
use super::gpu::errors;
use super::gpu::multicast::MulticastApi;
use super::gpu::vmm::{self, VmmApi};
use super::hip::Properties;
use super::{IpcHandle, ccl, cuda, hip};
use cubecl_hip_sys as amd;
use cudarc::driver::sys as nvidia;
use std::mem::offset_of;

/// An argument's size, and for a pointer that a function writes through, the size of what it writes.
pub type Shape = (usize, Option<usize>);
pub type Signature = (&'static str, Vec<Shape>);

pub trait Argument: Sized {
    const SHAPE: Shape = (size_of::<Self>(), None);
}
impl<T> Argument for *const T {}
impl<T> Argument for *mut T {
    const SHAPE: Shape = (size_of::<Self>(), Some(size_of::<T>()));
}

macro_rules! by_value {
    ($($type:ty),*) => { $(impl Argument for $type {})* };
}
by_value!(i32, u32, u64, usize, IpcHandle, ccl::UniqueId, amd::hipIpcMemHandle_t, nvidia::CUipcMemHandle);
by_value!(nvidia::CUresult, nvidia::CUdevice_attribute, nvidia::CUstreamCaptureMode);
by_value!(nvidia::CUmemAllocationHandleType, nvidia::CUmemAllocationGranularity_flags);
by_value!(nvidia::CUmulticastGranularity_flags);

trait Binding {
    fn shapes(self) -> Vec<Shape>;
}

/// Covers each shorter list of arguments too. The two crates' wrappers differ in their calling convention.
macro_rules! implement_binding {
    () => {};
    ($first:ident $($rest:ident)*) => {
        implement_binding!(@ "C" $first $($rest)*);
        implement_binding!(@ "Rust" $first $($rest)*);
        implement_binding!($($rest)*);
    };
    (@ $abi:literal $($argument:ident)*) => {
        impl<$($argument: Argument,)* Status> Binding for unsafe extern $abi fn($($argument),*) -> Status {
            fn shapes(self) -> Vec<Shape> {
                assert_eq!(size_of::<Status>(), size_of::<i32>());
                vec![$($argument::SHAPE),*]
            }
        }
    };
}
implement_binding!(A B C D E F G H I J K);

/// The signatures of a crate's functions, which are grouped by their number of arguments.
macro_rules! bindings {
    ($from:ident, $abi:literal: $($arguments:tt $($name:ident)*;)*) => {
        [$($((stringify!($name), ($from::$name as unsafe extern $abi fn $arguments -> _).shapes()),)*)*]
    };
}

fn assert_agree(ours: &[Vec<Signature>], theirs: &[Signature]) {
    for (name, shapes) in ours.iter().flatten() {
        let (_, expected) =
            theirs.iter().find(|(other, _)| other == name).unwrap_or_else(|| panic!("list {name} here"));
        // We pass handles and addresses as numbers. They point to nothing of known size.
        let fits = |(ours, theirs): (&Shape, &Shape)| {
            ours == theirs || (*ours == (8, None) && theirs.0 == 8 && theirs.1 <= Some(1))
        };
        assert!(
            shapes.len() == expected.len() && shapes.iter().zip(expected).all(fits),
            "{name}: {shapes:?}, not {expected:?}"
        );
    }
}

#[test]
fn hip_functions_take_what_their_bindings_take() {
    let theirs = bindings! { amd, "C":
        (_) hipInit hipGetDeviceCount hipFree hipHostFree hipHostUnregister hipIpcCloseMemHandle hipStreamDestroy
            hipStreamQuery hipEventDestroy hipGraphDestroy hipGraphExecDestroy hipRuntimeGetVersion hipSetDevice
            hipMemRelease;
        (_, _) hipDrvGetErrorString hipDeviceGet hipDeviceGetUuid hipDeviceTotalMem hipMemGetInfo hipMalloc
            hipIpcGetMemHandle hipModuleLoadData hipStreamCreateWithFlags hipEventCreateWithFlags hipEventRecord
            hipStreamBeginCapture hipStreamEndCapture hipGraphUpload hipGraphLaunch hipGetDevicePropertiesR0600
            hipMemAddressFree hipMemUnmap;
        (_, _, _) hipDeviceGetName hipDeviceGetPCIBusId hipDeviceCanAccessPeer hipMallocManaged hipHostMalloc
            hipHostRegister hipHostGetDevicePointer hipIpcOpenMemHandle hipModuleGetFunction hipEventElapsedTime
            hipGraphInstantiateWithFlags hipExtMallocWithFlags hipDeviceGetAttribute hipMemGetAllocationGranularity
            hipMemImportFromShareableHandle;
        (_, _, _, _) hipMemCreate hipMemSetAccess hipMemExportToShareableHandle;
        (_, _, _, _, _) hipMemcpyAsync hipMemAddressReserve hipMemMap;
        (_, _, _, _, _, _, _, _, _, _, _) hipModuleLaunchKernel;
    };
    assert_agree(
        &[
            Api::signatures(HIP_SPELLING),
            VmmApi::signatures(HIP_SPELLING),
            hip::Own::signatures(0),
            hip::Version::signatures(0),
        ],
        &theirs,
    );
}

#[test]
fn cuda_functions_take_what_their_bindings_take() {
    let theirs = bindings! { nvidia, "Rust":
        (_) cuInit cuDeviceGetCount cuMemFree_v2 cuMemFreeHost cuMemHostUnregister cuIpcCloseMemHandle
            cuStreamDestroy_v2 cuStreamQuery cuEventDestroy_v2 cuGraphDestroy cuGraphExecDestroy cuDriverGetVersion
            cuCtxSetCurrent cuMemRelease;
        (_, _) cuGetErrorString cuDeviceGet cuDeviceGetUuid_v2 cuDeviceTotalMem_v2 cuMemGetInfo_v2 cuMemAlloc_v2
            cuIpcGetMemHandle cuModuleLoadData cuStreamCreate cuEventCreate cuEventRecord cuStreamBeginCapture_v2
            cuStreamEndCapture cuGraphUpload cuGraphLaunch cuDevicePrimaryCtxRetain cuMemAddressFree cuMemUnmap
            cuMulticastCreate cuMulticastAddDevice;
        (_, _, _) cuDeviceGetName cuDeviceGetPCIBusId cuDeviceCanAccessPeer cuMemAllocManaged cuMemHostAlloc
            cuMemHostRegister_v2 cuMemHostGetDevicePointer_v2 cuIpcOpenMemHandle_v2 cuModuleGetFunction
            cuEventElapsedTime cuGraphInstantiateWithFlags cuDeviceGetAttribute cuMemGetAllocationGranularity
            cuMemImportFromShareableHandle cuMulticastGetGranularity;
        (_, _, _, _) cuMemcpyAsync cuLaunchKernelEx cuMemCreate cuMemSetAccess cuMemExportToShareableHandle
            cuMulticastUnbind;
        (_, _, _, _, _) cuMemAddressReserve cuMemMap;
        (_, _, _, _, _, _) cuMulticastBindMem;
        (_, _, _, _, _, _, _, _, _, _, _) cuLaunchKernel;
    };
    assert_agree(
        &[
            Api::signatures(CUDA_SPELLING),
            VmmApi::signatures(CUDA_SPELLING),
            MulticastApi::signatures(0),
            cuda::Own::signatures(0),
            cuda::Extended::signatures(0),
            cuda::Version::signatures(0),
        ],
        &theirs,
    );
}

#[test]
fn shared_constants_have_both_vendors_values() {
    use nvidia::CUresult::*;
    let errors = [
        (errors::OUT_OF_MEMORY, amd::hipError_t_hipErrorOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY),
        (errors::NO_DEVICE, amd::hipError_t_hipErrorNoDevice, CUDA_ERROR_NO_DEVICE),
        (errors::NO_BINARY_FOR_GPU, amd::hipError_t_hipErrorNoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU),
        (
            errors::PEER_ACCESS_UNSUPPORTED,
            amd::hipError_t_hipErrorPeerAccessUnsupported,
            CUDA_ERROR_PEER_ACCESS_UNSUPPORTED,
        ),
        (errors::NOT_READY, amd::hipError_t_hipErrorNotReady, CUDA_ERROR_NOT_READY),
        (errors::NOT_SUPPORTED, amd::hipError_t_hipErrorNotSupported, CUDA_ERROR_NOT_SUPPORTED),
    ];
    let portable = nvidia::CU_MEMHOSTALLOC_PORTABLE;
    let mapped = nvidia::CU_MEMHOSTALLOC_DEVICEMAP;
    let registered = nvidia::CU_MEMHOSTREGISTER_PORTABLE | nvidia::CU_MEMHOSTREGISTER_DEVICEMAP;
    let flags = [
        (api::HOST_PORTABLE_AND_MAPPED, amd::hipHostMallocPortable | amd::hipHostMallocMapped, portable | mapped),
        (api::HOST_PORTABLE_AND_MAPPED, amd::hipHostRegisterPortable | amd::hipHostRegisterMapped, registered),
        (api::ATTACH_GLOBAL, amd::hipMemAttachGlobal, nvidia::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32),
        (
            api::IPC_LAZY_ENABLE_PEER_ACCESS,
            amd::hipIpcMemLazyEnablePeerAccess,
            nvidia::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32,
        ),
        (api::STREAM_NON_BLOCKING, amd::hipStreamNonBlocking, nvidia::CUstream_flags::CU_STREAM_NON_BLOCKING as u32),
        (
            api::CAPTURE_THREAD_LOCAL,
            amd::hipStreamCaptureMode_hipStreamCaptureModeThreadLocal,
            nvidia::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL as u32,
        ),
    ];
    for (ours, hip, cuda) in errors.map(|(ours, hip, cuda)| (ours as u32, hip, cuda as u32)).into_iter().chain(flags) {
        assert_eq!((ours, ours), (hip, cuda));
    }
    assert_eq!(api::LAUNCH_PARAM_BUFFER_POINTER as u32, nvidia::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
    assert_eq!(api::LAUNCH_PARAM_BUFFER_SIZE as u32, nvidia::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
}

#[test]
fn hips_own_constants_and_offsets_are_those_of_its_bindings() {
    use amd::hipDeviceProp_tR0600 as Theirs;
    assert_eq!(hip::MALLOC_FINE_GRAINED, amd::hipDeviceMallocFinegrained);
    assert_eq!(hip::MALLOC_UNCACHED, amd::hipDeviceMallocUncached);
    assert_eq!(hip::HOST_MALLOC_UNCACHED, amd::hipHostMallocUncached);
    assert_eq!(hip::HOST_REGISTER_UNCACHED, amd::hipExtHostRegisterUncached);
    assert_eq!(hip::MEMCPY_DEFAULT, amd::hipMemcpyKind_hipMemcpyDefault);
    assert_eq!(align_of::<Properties>(), align_of::<Theirs>());
    assert_eq!(Properties::MAX_THREADS_PER_BLOCK, offset_of!(Theirs, maxThreadsPerBlock));
    assert_eq!(Properties::MULTIPROCESSOR_COUNT, offset_of!(Theirs, multiProcessorCount));
    assert_eq!(Properties::INTEGRATED, offset_of!(Theirs, integrated));
    assert_eq!(Properties::L2_CACHE_SIZE, offset_of!(Theirs, l2CacheSize));
    assert_eq!(Properties::ARCHITECTURE, offset_of!(Theirs, gcnArchName));
}

#[test]
fn virtual_memory_has_both_vendors_constants_and_layouts() {
    use nvidia::CUmemAllocationHandleType as HandleType;
    let constants = [
        (
            vmm::TYPE_PINNED,
            amd::hipMemAllocationType_hipMemAllocationTypePinned,
            nvidia::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED as u32,
        ),
        (
            vmm::HANDLE_FILE_DESCRIPTOR,
            amd::hipMemAllocationHandleType_hipMemHandleTypePosixFileDescriptor,
            HandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR.0,
        ),
        (
            vmm::HANDLE_FABRIC,
            amd::hipMemAllocationHandleType_hipMemHandleTypeFabric,
            HandleType::CU_MEM_HANDLE_TYPE_FABRIC.0,
        ),
        (
            vmm::LOCATION_DEVICE,
            amd::hipMemLocationType_hipMemLocationTypeDevice,
            nvidia::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as u32,
        ),
        (
            vmm::ACCESS_READ_WRITE,
            amd::hipMemAccessFlags_hipMemAccessFlagsProtReadWrite,
            nvidia::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE as u32,
        ),
        (
            vmm::GRANULARITY_RECOMMENDED,
            amd::hipMemAllocationGranularity_flags_hipMemAllocationGranularityRecommended,
            nvidia::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_RECOMMENDED as u32,
        ),
    ];
    constants.into_iter().for_each(|(ours, hip, cuda)| assert_eq!((ours, ours), (hip, cuda)));
    assert_eq!(
        vmm::GRANULARITY_RECOMMENDED,
        nvidia::CUmulticastGranularity_flags::CU_MULTICAST_GRANULARITY_RECOMMENDED as u32
    );
    assert_eq!(hip::VMM_TYPE_UNCACHED, amd::hipMemAllocationType_hipMemAllocationTypeUncached);
    assert_eq!(hip::ATTRIBUTE_VMM, amd::hipDeviceAttribute_t_hipDeviceAttributeVirtualMemoryManagementSupported);

    use amd::{hipMemAccessDesc as HipAccess, hipMemAllocationProp as Hip};
    use nvidia::{CUmemAccessDesc as CudaAccess, CUmemAllocationProp as Cuda};
    use vmm::{AccessRights, Properties as Ours};
    let layouts = [
        [size_of::<Ours>(), size_of::<Hip>(), size_of::<Cuda>()],
        [offset_of!(Ours, location), offset_of!(Hip, location), offset_of!(Cuda, location)],
        [offset_of!(Ours, handle_type), offset_of!(Hip, __bindgen_anon_1), offset_of!(Cuda, requestedHandleTypes)],
        [
            offset_of!(Ours, rdma_capable),
            offset_of!(Hip, allocFlags.gpuDirectRDMACapable),
            offset_of!(Cuda, allocFlags.gpuDirectRDMACapable),
        ],
        [size_of::<AccessRights>(), size_of::<HipAccess>(), size_of::<CudaAccess>()],
        [offset_of!(AccessRights, rights), offset_of!(HipAccess, flags), offset_of!(CudaAccess, flags)],
    ];
    layouts.into_iter().for_each(|[ours, hip, cuda]| assert_eq!((ours, ours), (hip, cuda)));
    assert_eq!(size_of::<nvidia::CUmemFabricHandle>(), size_of::<[u64; 8]>());
}
