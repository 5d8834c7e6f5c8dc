//! NVSwitch multicast objects. The calls come in NCCL's order: one process creates the object and the others import it,
//! each adds its GPU, and once all have, each binds its memory and maps the object.

use super::api::Handle;
use super::vmm::{Allocation, GRANULARITY_RECOMMENDED};
use crate::backend::library::{ask, call, functions};
use crate::backend::{Mapping, SharedHandle};
use crate::error::{Fault, Outcome};
use cudarc::driver::sys::CUmulticastObjectProp;
use std::rc::Rc;

functions! {
    MulticastApi {
        granularity(*mut u64, *const CUmulticastObjectProp, u32) = "cuMulticastGetGranularity";
        create(*mut Handle, *const CUmulticastObjectProp) = "cuMulticastCreate";
        add_device(Handle, i32) = "cuMulticastAddDevice";
        bind(Handle, u64, Handle, u64, u64, u64) = "cuMulticastBindMem";
        unbind(Handle, i32, u64, u64) = "cuMulticastUnbind";
    }
}

/// One process's hold on a multicast object, with the memory that it will bind.
pub struct MulticastObject {
    calls: &'static MulticastApi,
    object: Rc<Allocation>,
    memory: Rc<Allocation>,
}

impl MulticastObject {
    /// For `gpus` GPUs that each have virtual memory like `memory`. Without `created`, this process creates it.
    pub fn new(memory: &Mapping, gpus: usize, created: Option<&SharedHandle>) -> Outcome<Self> {
        let memory = memory.allocation.clone().ok_or(Fault::unsupported("multicast needs memory shared by VMM"))?;
        let vmm = memory.vmm;
        let calls = vmm.multicast.ok_or(Fault::unsupported("the driver has no multicast"))?;
        let mut properties = CUmulticastObjectProp {
            numDevices: gpus as u32,
            size: memory.bytes as usize,
            handleTypes: vmm.properties.handle_type.into(),
            flags: 0,
        };
        let granularity: u64 = ask!(vmm, calls.granularity, &raw const properties, GRANULARITY_RECOMMENDED)?;
        // Only the object's addresses are rounded up, and not the memory.
        let bytes = memory.bytes.next_multiple_of(granularity.max(1));
        properties.size = bytes as usize;
        let object = match created {
            Some(handle) => vmm.open(handle, granularity)?,
            None => {
                let handle = ask!(vmm, calls.create, &raw const properties).map_err(|fault| vmm.naming_imex(fault))?;
                Allocation { vmm, handle, bytes, granularity }
            }
        };
        Ok(Self { calls, object: Rc::new(object), memory })
    }

    pub fn export(&self) -> Outcome<SharedHandle> {
        self.object.export()
    }

    pub fn add_gpu(&self) -> Outcome {
        let vmm = self.object.vmm;
        call!(vmm, self.calls.add_device, self.object.handle, vmm.properties.location.device)
    }

    /// Gives the multicast address of the memory. The driver waits here, without a deadline, until every GPU is added.
    pub fn bind_and_map(self) -> Outcome<Mapping> {
        let Self { calls, object, memory } = self;
        let vmm = object.vmm;
        call!(vmm, calls.bind, object.handle, 0, memory.handle, 0, memory.bytes, 0)?;
        let bound = object.clone();
        let binding = Mapping::new(0, move || {
            call!(vmm, calls.unbind, bound.handle, vmm.properties.location.device, 0, memory.bytes).ok();
            // A closure would otherwise hold only the fields that it names.
            drop((bound, memory));
        });
        let mapping = object.map()?;
        Ok(Mapping::new(mapping.address, move || drop((binding, mapping))))
    }
}
