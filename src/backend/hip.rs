//! AMD GPUs, through ROCm's HIP runtime.

use super::gpu::api::{Api, HIP_SPELLING, Handle};
use super::gpu::vmm::{VmmApi, VmmSupport};
use super::gpu::{HostFlags, Runtime};
use super::library::{Library, ask, c_text, call, functions};
use super::{Abilities, Address, Vendor, code};
use crate::error::{Fault, Outcome};
use crate::model::FlagMemory;
use crate::units::MIB;
use std::path::PathBuf;
use std::sync::OnceLock;

const OLDEST_MAJOR: i32 = 6;
/// The first versions of HIP with uncached host memory, and with uncached device memory on gfx120x.
const UNCACHED_HOST_SINCE: (i32, i32) = (7, 0);
const UNCACHED_GFX120X_SINCE: (i32, i32) = (7, 2);
/// Older versions give coarse-grained virtual memory, even if asked for uncached. A poll there may never see its flag.
const UNCACHED_VMM_SINCE: (i32, i32) = (7, 13);
pub(super) const VMM_TYPE_UNCACHED: u32 = 0x4000_0000;
pub(super) const ATTRIBUTE_VMM: u32 = 89;
pub(super) const HOST_MALLOC_UNCACHED: u32 = 0x1000_0000;
pub(super) const HOST_REGISTER_UNCACHED: u32 = 0x8000_0000;
pub(super) const MALLOC_FINE_GRAINED: u32 = 1;
pub(super) const MALLOC_UNCACHED: u32 = 3;
pub(super) const MEMCPY_DEFAULT: u32 = 4;
const LAUNCH_PARAM_END: usize = 3;

/// `hipDeviceProp_tR0600`, of which we read a few fields by their offsets.
#[repr(C, align(8))]
pub struct Properties([u8; 1472]);

impl Properties {
    pub(super) const MAX_THREADS_PER_BLOCK: usize = 320;
    pub(super) const MULTIPROCESSOR_COUNT: usize = 388;
    pub(super) const INTEGRATED: usize = 396;
    pub(super) const L2_CACHE_SIZE: usize = 616;
    pub(super) const ARCHITECTURE: usize = 1160;

    fn number(&self, offset: usize) -> u32 {
        bytemuck::pod_read_unaligned(&self.0[offset..offset + 4])
    }
}

functions! {
    Version { get(*mut i32) = "hipRuntimeGetVersion"; }
}

functions! {
    Own {
        properties(*mut Properties, i32) = "hipGetDevicePropertiesR0600";
        attribute(*mut i32, u32, i32) = "hipDeviceGetAttribute";
        set_device(i32) = "hipSetDevice";
        allocate_with_flags(*mut Address, u64, u32) = "hipExtMallocWithFlags";
        copy(Address, Address, u64, u32, Handle) = "hipMemcpyAsync";
    }
}

pub(super) struct Hip {
    api: Api,
    own: Own,
    vmm: Option<VmmApi>,
    /// Major and minor.
    version: (i32, i32),
}

/// Where ROCm's libraries may be: under `ROCM_PATH`, on the loader's path, or in the usual place. The folder counts
/// before the version, so that HIP and RCCL come from one installation.
pub(super) fn rocm_paths(names: &[&str]) -> Vec<PathBuf> {
    let chosen = std::env::var_os("ROCM_PATH").filter(|root| !root.is_empty());
    let folders = chosen.map(|root| PathBuf::from(root).join("lib")).into_iter();
    let folders = folders.chain(["".into(), "/opt/rocm/lib".into()]);
    folders.flat_map(|folder| names.iter().map(move |name| folder.join(name))).collect()
}

/// The Infinity Cache behind L2, of which HIP tells nothing: the most that a GPU of the architecture has.
fn infinity_cache_bytes(architecture: &str) -> u64 {
    MIB * match architecture {
        "gfx942" | "gfx950" => 256,
        "gfx1030" => 128,
        "gfx1031" | "gfx1100" => 96,
        "gfx1101" | "gfx1201" => 64,
        "gfx1102" | "gfx1151" | "gfx1200" => 32,
        _ => 0,
    }
}

/// The value of `HSA_OVERRIDE_GFX_VERSION` that passes a GPU off as a built target of its generation.
fn override_for(architecture: &str) -> Option<&'static str> {
    let generations = [("gfx103", "10.3.0"), ("gfx110", "11.0.2"), ("gfx115", "11.5.0")];
    generations.into_iter().find(|(prefix, _)| architecture.starts_with(prefix)).map(|(_, version)| version)
}

pub(super) fn runtime() -> Outcome<&'static Hip> {
    static RUNTIME: OnceLock<Outcome<Hip>> = OnceLock::new();
    RUNTIME.get_or_init(load).as_ref().map_err(Clone::clone)
}

fn load() -> Outcome<Hip> {
    // The plain name may be any version, and 5 is looked for only to say that it is too old.
    let names = [["libamdhip64.so.7", "libamdhip64.so.6"], ["libamdhip64.so", "libamdhip64.so.5"]];
    let library = Library::load("P2PBENCH_HIP_LIBRARY", names.iter().flat_map(|names| rocm_paths(names)))
        .map_err(|fault| fault.during("cannot load ROCm's HIP runtime"))?;
    let own =
        Own::resolve(library, 0).map_err(|fault| fault.during(&format!("ROCm {OLDEST_MAJOR}.0 or later is needed")))?;
    let api = Api::resolve(library, HIP_SPELLING)?;
    api.start(Vendor::Hip.maker())?;
    let version = ask!(api, Version::resolve(library, 0)?.get)?;
    let version = (version / 10_000_000, version / 100_000 % 100);
    let vmm = VmmApi::resolve(library, HIP_SPELLING).ok().filter(|_| version >= UNCACHED_VMM_SINCE);
    Ok(Hip { api, own, vmm, version })
}

impl Hip {
    fn require(&self, since: (i32, i32), what: &str) -> Outcome {
        let refusal = || format!("{what} needs HIP {}.{} or later, and this is {}", since.0, since.1, self.version());
        if self.version < since { Err(Fault::unsupported(refusal())) } else { Ok(()) }
    }
}

impl Runtime for Hip {
    fn vendor(&self) -> Vendor {
        Vendor::Hip
    }

    fn api(&self) -> &Api {
        &self.api
    }

    fn version(&self) -> String {
        format!("{}.{}", self.version.0, self.version.1)
    }

    fn examine(&self, device: i32) -> Outcome<(String, Abilities)> {
        let mut properties = Properties([0; _]);
        call!(self.api, self.own.properties, &raw mut properties, device)?;
        let with_features = c_text(&properties.0[Properties::ARCHITECTURE..]);
        let architecture = with_features.split(':').next().unwrap_or_default();
        let is_cdna3_or_later = architecture.starts_with("gfx94") || architecture.starts_with("gfx95");
        let multiprocessors = properties.number(Properties::MULTIPROCESSOR_COUNT);
        // As kernels/hip/primitives.h bounds it.
        let widest_block = if architecture == "gfx906" { 512 } else { 1024 };
        let block_width = properties.number(Properties::MAX_THREADS_PER_BLOCK).min(widest_block);
        let shares_host_memory = properties.number(Properties::INTEGRATED) != 0;
        let abilities = Abilities {
            multiprocessors,
            block_width,
            resident_threads: multiprocessors * block_width,
            cache_bytes: infinity_cache_bytes(architecture).max(properties.number(Properties::L2_CACHE_SIZE).into()),
            // MI300A shares its memory with the processor too, but is no display GPU.
            integrated: shares_host_memory && !is_cdna3_or_later,
            shares_host_memory,
            processes_overlap: true,
            // The others hold PCIe writes in the host data path until a register is written.
            orders_pcie_writes: is_cdna3_or_later || architecture == "gfx90a",
            flag_memory: Some(if is_cdna3_or_later { FlagMemory::Uncached } else { FlagMemory::FineGrained }),
            vmm: self.vmm.is_some()
                && ask!(self.api, self.own.attribute, ATTRIBUTE_VMM, device).is_ok_and(|has| has != 0),
            fabric_handles: false,
            multicast: false,
        };
        Ok((architecture.into(), abilities))
    }

    fn spell_uuid(&self, bytes: [u8; 16]) -> Option<String> {
        // HIP's bytes are already hexadecimal digits, or "XX" on every card that has no serial number.
        bytes.iter().all(u8::is_ascii_hexdigit).then(|| format!("GPU-{}", c_text(&bytes)))
    }

    fn target<'a>(&self, architecture: &'a str) -> Outcome<&'a str> {
        if code::has_target(architecture) {
            return Ok(architecture);
        }
        let advice = "add it to `targets` in kernels/build, run that, and rebuild";
        let advice = match override_for(architecture) {
            Some(version) => format!("try HSA_OVERRIDE_GFX_VERSION={version}, or {advice}"),
            None => advice.into(),
        };
        Err(Fault::unsupported(format!("this build has no kernels for {architecture}; {advice}")))
    }

    fn host_flags(&self, architecture: &str) -> Outcome<HostFlags> {
        // It caches fine-grained host memory, where a poll might then never see its flag.
        if architecture != "gfx950" {
            return Ok(HostFlags::default());
        }
        self.require(UNCACHED_HOST_SINCE, "uncached host memory for gfx950")?;
        Ok(HostFlags { allocate: HOST_MALLOC_UNCACHED, register: HOST_REGISTER_UNCACHED })
    }

    fn enter(&self, device: i32) -> Outcome {
        call!(self.api, self.own.set_device, device)
    }

    fn allocate_shared(&self, bytes: u64, kind: Option<FlagMemory>, architecture: &str) -> Outcome<Address> {
        // An older HIP would give fine-grained memory instead, and not say so.
        if kind == Some(FlagMemory::Uncached) && architecture.starts_with("gfx120") {
            self.require(UNCACHED_GFX120X_SINCE, &format!("uncached memory on {architecture}"))?;
        }
        let flags = if kind == Some(FlagMemory::Uncached) { MALLOC_UNCACHED } else { MALLOC_FINE_GRAINED };
        ask!(self.api, self.own.allocate_with_flags, bytes, flags)
    }

    fn vmm(&'static self, _: i32) -> Outcome<VmmSupport> {
        let calls = self.vmm.as_ref().ok_or(Fault::unsupported("this HIP has no uncached virtual memory"))?;
        // RCCL always asks for memory that is capable of RDMA.
        Ok(VmmSupport { calls, multicast: None, memory_type: VMM_TYPE_UNCACHED, rdma_capable: true })
    }

    fn copy(&self, to: Address, from: Address, bytes: u64, stream: Handle) -> Outcome {
        call!(self.api, self.own.copy, to, from, bytes, MEMCPY_DEFAULT, stream)
    }

    fn launch_param_end(&self) -> usize {
        LAUNCH_PARAM_END
    }
}
