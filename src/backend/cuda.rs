//! NVIDIA GPUs, through the driver's own library.

use super::gpu::Runtime;
use super::gpu::api::{Api, CUDA_SPELLING, Handle};
use super::gpu::multicast::MulticastApi;
use super::gpu::vmm::{self, VmmApi, VmmSupport};
use super::library::{Library, ask, call, functions};
use super::{Abilities, Address, Grid, Vendor, code};
use crate::error::{Fault, Outcome};
use crate::model::FlagMemory;
use cudarc::driver::sys::{CUdevice_attribute as Attribute, CUlaunchAttribute, CUlaunchAttributeID, CUlaunchConfig};
use std::sync::OnceLock;

/// Driver 470 brought the last calls that we need.
const OLDEST_VERSION: i32 = 11040;
/// From this version on, a graph can hold programmatic dependent launches.
const DEPENDENT_LAUNCH_VERSION: i32 = 12030;
/// Before this version, virtual memory ignores `CUDA_VISIBLE_DEVICES`, and NCCL does not use it either.
const VMM_VERSION: i32 = 12000;
/// Scoped loads and stores came with Volta.
const OLDEST_ARCHITECTURE: u32 = 70;

functions! {
    Version { get(*mut i32) = "cuDriverGetVersion"; }
}

functions! {
    Own {
        attribute(*mut i32, u32, i32) = "cuDeviceGetAttribute";
        primary_context(*mut Handle, i32) = "cuDevicePrimaryCtxRetain";
        set_context(Handle) = "cuCtxSetCurrent";
        copy(Address, Address, u64, Handle) = "cuMemcpyAsync";
    }
}

functions! {
    Extended { launch(*const CUlaunchConfig, Handle, *mut usize, *mut usize) = "cuLaunchKernelEx"; }
}

pub struct Cuda {
    api: Api,
    own: Own,
    extended: Option<Extended>,
    vmm: Option<VmmApi>,
    multicast: Option<MulticastApi>,
    version: i32,
}

pub fn runtime() -> Outcome<&'static Cuda> {
    static RUNTIME: OnceLock<Outcome<Cuda>> = OnceLock::new();
    RUNTIME.get_or_init(load).as_ref().map_err(Clone::clone)
}

fn load() -> Outcome<Cuda> {
    let library = Library::load("P2PBENCH_CUDA_LIBRARY", ["libcuda.so.1".into()])
        .map_err(|fault| fault.during("cannot load the NVIDIA driver"))?;
    let mut version = 0;
    // SAFETY: writes one integer. A stub library fails here, and says so more clearly in `start`.
    let answered = unsafe { (Version::resolve(library, 0)?.get.pointer)(&raw mut version) } == 0;
    if answered && version < OLDEST_VERSION {
        return Err(Fault::unsupported(format!(
            "the NVIDIA driver is too old: it has CUDA {}, and p2pbench needs {} (driver 470) or later",
            spell_version(version),
            spell_version(OLDEST_VERSION)
        )));
    }
    let api = Api::resolve(library, CUDA_SPELLING)?;
    api.start(Vendor::Cuda.maker())?;
    let extended = Extended::resolve(library, 0).ok().filter(|_| version >= DEPENDENT_LAUNCH_VERSION);
    let vmm = VmmApi::resolve(library, CUDA_SPELLING).ok().filter(|_| version >= VMM_VERSION);
    // Only the code that this version gets has the instructions.
    let multicast = MulticastApi::resolve(library, 0).ok().filter(|_| version >= DEPENDENT_LAUNCH_VERSION);
    Ok(Cuda { api, own: Own::resolve(library, 0)?, extended, vmm, multicast, version })
}

impl Cuda {
    fn attribute(&self, attribute: Attribute, device: i32) -> Outcome<u32> {
        ask!(self.api, self.own.attribute, attribute as u32, device).map(|value: i32| value as u32)
    }

    /// A driver that is older than the attribute lacks the feature.
    fn has(&self, attribute: Attribute, device: i32) -> bool {
        self.attribute(attribute, device).is_ok_and(|value| value != 0)
    }
}

fn spell_version(version: i32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

impl Runtime for Cuda {
    fn vendor(&self) -> Vendor {
        Vendor::Cuda
    }

    fn api(&self) -> &Api {
        &self.api
    }

    fn version(&self) -> String {
        spell_version(self.version)
    }

    fn examine(&self, device: i32) -> Outcome<(String, Abilities)> {
        let get = |attribute| self.attribute(attribute, device);
        let has = |attribute| self.has(attribute, device);
        let major = get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let multiprocessors = get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let block_width = get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        let integrated = get(Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
        let has_vmm = self.vmm.is_some() && has(Attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED);
        let abilities = Abilities {
            multiprocessors,
            block_width,
            resident_threads: multiprocessors * block_width,
            cache_bytes: get(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into(),
            integrated,
            shares_host_memory: integrated,
            // Drivers before CUDA 12.3 cannot tell, and threads of one process are right either way.
            processes_overlap: has(Attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED),
            orders_pcie_writes: true,
            flag_memory: None,
            vmm: has_vmm && has(Attribute::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED),
            fabric_handles: has_vmm && has(Attribute::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED),
            multicast: has_vmm && self.multicast.is_some() && has(Attribute::CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED),
        };
        Ok((format!("sm_{major}{minor}"), abilities))
    }

    fn spell_uuid(&self, bytes: [u8; 16]) -> Option<String> {
        let hex = format!("{:032x}", u128::from_be_bytes(bytes));
        Some(format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]))
    }

    fn target<'a>(&self, architecture: &'a str) -> Outcome<&'a str> {
        match architecture.trim_start_matches("sm_").parse() {
            Ok(90..) if self.version >= DEPENDENT_LAUNCH_VERSION => Ok(code::DEPENDENT_LAUNCH_TARGET),
            Ok(OLDEST_ARCHITECTURE..) => Ok("sm_70"),
            _ => Err(Fault::unsupported(format!("{architecture} is too old: p2pbench needs Volta (sm_70) or later"))),
        }
    }

    fn enter(&self, device: i32) -> Outcome {
        let context = ask!(self.api, self.own.primary_context, device)?;
        call!(self.api, self.own.set_context, context)
    }

    fn allocate_shared(&self, bytes: u64, _: Option<FlagMemory>, _: &str) -> Outcome<Address> {
        ask!(self.api, self.api.allocate, bytes)
    }

    fn vmm(&'static self, device: i32) -> Outcome<VmmSupport> {
        Ok(VmmSupport {
            calls: self.vmm.as_ref().ok_or(Fault::unsupported("the driver has no virtual memory management"))?,
            multicast: self.multicast.as_ref(),
            memory_type: vmm::TYPE_PINNED,
            rdma_capable: self.has(Attribute::CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, device),
        })
    }

    fn copy(&self, to: Address, from: Address, bytes: u64, stream: Handle) -> Outcome {
        call!(self.api, self.own.copy, to, from, bytes, stream)
    }

    fn launch_dependent(&self, kernel: Handle, grid: Grid, stream: Handle, extra: *mut usize) -> Option<Outcome> {
        // SAFETY: all zeros is the attribute that is ignored.
        let mut attribute: CUlaunchAttribute = unsafe { std::mem::zeroed() };
        attribute.id = CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        attribute.value.programmaticStreamSerializationAllowed = 1;
        let config = CUlaunchConfig {
            gridDimX: grid.blocks,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: grid.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: stream as _,
            attrs: &raw mut attribute,
            numAttrs: 1,
        };
        Some(call!(self.api, self.extended.as_ref()?.launch, &raw const config, kernel, std::ptr::null_mut(), extra))
    }

    fn launch_param_end(&self) -> usize {
        0
    }
}
