//! A GPU of either vendor. What differs between them is behind `Runtime`.

pub mod api;
pub mod errors;
pub mod multicast;
mod stream;
pub mod vmm;

use super::library::{ask, c_text, call};
use super::{
    Abilities, Address, Device, DeviceId, DeviceInfo, Grid, HostMemory, Inventory, IpcHandle, KernelId, Mapping,
};
use super::{HandleKind, IPC_GRANULE, Purpose, SharedHandle, Stream, Vendor, code};
use crate::error::{Fault, Outcome};
use crate::model::{self, FlagMemory, Sharing};
use api::{Api, Handle};
use std::collections::HashMap;
use std::ffi::CString;
use std::sync::Mutex;
use vmm::{Vmm, VmmSupport};

/// The flags for pinned host memory, beyond portable and mapped.
#[derive(Clone, Copy, Default)]
pub struct HostFlags {
    pub allocate: u32,
    pub register: u32,
}

pub trait Runtime: Sync {
    fn vendor(&self) -> Vendor;
    fn api(&self) -> &Api;
    fn version(&self) -> String;
    /// The architecture's name, and what the device can do.
    fn examine(&self, device: i32) -> Outcome<(String, Abilities)>;
    fn spell_uuid(&self, bytes: [u8; 16]) -> Option<String>;
    /// Which of the built targets runs on this architecture.
    fn target<'a>(&self, architecture: &'a str) -> Outcome<&'a str>;
    fn host_flags(&self, _architecture: &str) -> Outcome<HostFlags> {
        Ok(HostFlags::default())
    }
    fn enter(&self, device: i32) -> Outcome;
    fn allocate_shared(&self, bytes: u64, kind: Option<FlagMemory>, architecture: &str) -> Outcome<Address>;
    fn vmm(&'static self, device: i32) -> Outcome<VmmSupport>;
    fn copy(&self, to: Address, from: Address, bytes: u64, stream: Handle) -> Outcome;
    /// What ends the list of a launch's extra parameters.
    fn launch_param_end(&self) -> usize;
    /// Launches a kernel by programmatic dependent launch. `None` where the runtime cannot.
    fn launch_dependent(&self, _kernel: Handle, _grid: Grid, _stream: Handle, _extra: *mut usize) -> Option<Outcome> {
        None
    }
}

fn describe(runtime: &dyn Runtime, index: u32) -> Outcome<(i32, DeviceInfo)> {
    let api = runtime.api();
    let device = ask!(api, api.device, index as i32)?;
    let mut name = [0; 256];
    let mut pci = [0; 32];
    call!(api, api.device_name, name.as_mut_ptr(), name.len() as i32, device)?;
    call!(api, api.device_pci, pci.as_mut_ptr(), pci.len() as i32, device)?;
    let (architecture, abilities) = runtime.examine(device)?;
    let id = DeviceId { vendor: runtime.vendor(), index };
    let record = model::Device {
        name: c_text(&name),
        pci: Some(c_text(&pci).to_lowercase()),
        uuid: runtime.spell_uuid(ask!(api, api.device_uuid, device)?),
        architecture: Some(architecture),
        memory_bytes: Some(ask!(api, api.device_memory, device)?),
        ..model::Device::new(id.into())
    };
    Ok((device, DeviceInfo { id, record, abilities }))
}

pub fn inventory(runtime: &dyn Runtime) -> Outcome<Inventory> {
    let api = runtime.api();
    let count = ask!(api, api.device_count)? as u32;
    let gpus = (0..count).map(|index| describe(runtime, index)).collect::<Outcome<Vec<_>>>()?;
    let mut peer_access = Vec::new();
    for (device, info) in &gpus {
        for (peer, peer_info) in gpus.iter().filter(|(peer, _)| peer != device) {
            if ask!(api, api.can_access_peer, *device, *peer)? != 0 {
                peer_access.push((info.id, peer_info.id));
            }
        }
    }
    Ok(Inventory { version: runtime.version(), gpus: gpus.into_iter().map(|(_, info)| info).collect(), peer_access })
}

pub struct GpuDevice {
    runtime: &'static dyn Runtime,
    device: i32,
    info: DeviceInfo,
    flag_memory: Option<FlagMemory>,
    modules: Mutex<HashMap<String, Handle>>,
}

impl GpuDevice {
    pub fn open(runtime: &'static dyn Runtime, index: u32, flag_memory: Option<FlagMemory>) -> Outcome<Self> {
        let (device, info) = describe(runtime, index)?;
        let flag_memory = flag_memory.or(info.abilities.flag_memory);
        Ok(Self { runtime, device, info, flag_memory, modules: Mutex::default() })
    }

    fn architecture(&self) -> &str {
        self.info.record.architecture.as_deref().unwrap_or_default()
    }

    fn target(&self) -> Outcome<&str> {
        self.runtime.target(self.architecture())
    }

    fn module(&self, name: &str) -> Outcome<Handle> {
        let mut modules = self.modules.lock().unwrap();
        if let Some(&module) = modules.get(name) {
            return Ok(module);
        }
        let code = code::find(name, self.target()?).expect("a module is built for every target that can run it");
        // PTX is read as a C string, and a runtime may go on reading its image after the call.
        let image = [&code[..], &[0]].concat().leak();
        let api = self.runtime.api();
        let module = ask!(api, api.load_module, image.as_ptr())?;
        modules.insert(name.into(), module);
        Ok(module)
    }

    fn vmm(&self, sharing: Sharing) -> Outcome<Vmm> {
        if let Some(why) = self.info.lacks(sharing) {
            return Err(Fault::unsupported(why));
        }
        Ok(Vmm::new(self.runtime.api(), self.runtime.vmm(self.device)?, self.device, sharing))
    }

    fn map_host(&self, host: u64, release: impl FnOnce() + 'static) -> Outcome<Mapping> {
        let api = self.runtime.api();
        let mut mapping = Mapping::new(0, release);
        mapping.address = ask!(api, api.address_of_host, host, 0)?;
        Ok(mapping)
    }
}

impl Device for GpuDevice {
    fn enter(&self) -> Outcome {
        self.runtime.enter(self.device)
    }

    fn free_bytes(&self) -> Outcome<u64> {
        let api = self.runtime.api();
        ask!(api, api.memory_info, &mut 0)
    }

    fn allocate(&self, bytes: u64, purpose: Purpose) -> Outcome<Mapping> {
        let api = self.runtime.api();
        let address = match purpose {
            Purpose::Private => ask!(api, api.allocate, bytes)?,
            Purpose::Shared => self.runtime.allocate_shared(
                bytes.next_multiple_of(IPC_GRANULE),
                self.flag_memory,
                self.architecture(),
            )?,
            // Asking for more than is free succeeds, and can then hang the GPU.
            Purpose::Managed if bytes > self.free_bytes()? => {
                return Err(Fault::no_room("that much managed memory is more than the GPU has free"));
            }
            Purpose::Managed => ask!(api, api.allocate_managed, bytes, api::ATTACH_GLOBAL)?,
            Purpose::Host => {
                let flags = api::HOST_PORTABLE_AND_MAPPED | self.runtime.host_flags(self.architecture())?.allocate;
                let host = ask!(api, api.allocate_host, bytes, flags)?;
                return self.map_host(host, move || drop(call!(api, api.free_host, host)));
            }
        };
        Ok(Mapping::new(address, move || drop(call!(api, api.free, address))))
    }

    fn allocate_shared(&self, bytes: u64, sharing: Sharing) -> Outcome<Mapping> {
        if sharing == Sharing::Ipc { self.allocate(bytes, Purpose::Shared) } else { self.vmm(sharing)?.allocate(bytes) }
    }

    fn export(&self, memory: &Mapping) -> Outcome<SharedHandle> {
        if let Some(allocation) = &memory.allocation {
            return allocation.export();
        }
        let api = self.runtime.api();
        let mut handle = IpcHandle([0; 8]);
        call!(api, api.export, &raw mut handle, memory.address)?;
        Ok(SharedHandle { kind: HandleKind::Ipc(handle), bytes: 0, file: None })
    }

    fn import(&self, shared: &SharedHandle) -> Outcome<Mapping> {
        let api = self.runtime.api();
        let address = match shared.kind {
            HandleKind::Ipc(handle) => ask!(api, api.import, handle, api::IPC_LAZY_ENABLE_PEER_ACCESS)?,
            HandleKind::FileDescriptor => return self.vmm(Sharing::Vmm)?.import(shared),
            HandleKind::Fabric(_) => return self.vmm(Sharing::Fabric)?.import(shared),
        };
        Ok(Mapping::new(address, move || drop(call!(api, api.close_import, address))))
    }

    fn pin(&self, memory: &HostMemory) -> Outcome<Mapping> {
        let api = self.runtime.api();
        let kept = memory.clone();
        let flags = api::HOST_PORTABLE_AND_MAPPED | self.runtime.host_flags(self.architecture())?.register;
        call!(api, api.register_host, memory.address(), memory.bytes(), flags)?;
        self.map_host(memory.address(), move || drop(call!(api, api.unregister_host, kept.address())))
    }

    fn kernel(&self, module: &str, name: &str) -> Outcome<KernelId> {
        let api = self.runtime.api();
        let module = self.module(module)?;
        let name = CString::new(name).expect("kernel names have no NUL");
        ask!(api, api.function, module, name.as_ptr()).map(KernelId)
    }

    fn stream(&self) -> Outcome<Box<dyn Stream>> {
        Ok(Box::new(stream::GpuStream::new(self.runtime, self.target()? == code::DEPENDENT_LAUNCH_TARGET)?))
    }
}
