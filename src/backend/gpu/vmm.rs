//! Virtual memory management (cuMem): memory that is created as a handle, mapped by further calls, and shared as a file
//! descriptor or a fabric handle. The calls come in NCCL's order.

use super::api::{Api, Handle};
use super::errors;
use super::multicast::MulticastApi;
use crate::backend::library::{ask, call, functions};
use crate::backend::{Address, HandleKind, IPC_GRANULE, Mapping, SharedHandle};
use crate::error::{Fault, Outcome};
use crate::model::{Cause, Sharing, Status};
use std::ffi::c_void;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::rc::Rc;

// These have the same values in both runtimes.
pub const TYPE_PINNED: u32 = 1;
pub const HANDLE_FILE_DESCRIPTOR: u32 = 1;
pub const HANDLE_FABRIC: u32 = 8;
pub const LOCATION_DEVICE: u32 = 1;
pub const ACCESS_READ_WRITE: u32 = 3;
pub const GRANULARITY_RECOMMENDED: u32 = 1;

const IMEX_ADVICE: &str = "fabric handles need IMEX: this user must be able to open a channel in \
    /dev/nvidia-caps-imex-channels, the same one on every node, and between nodes nvidia-imex must run on each";

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    pub kind: u32,
    pub device: i32,
}

/// `CUmemAllocationProp` and `hipMemAllocationProp`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Properties {
    pub memory_type: u32,
    pub handle_type: u32,
    pub location: Location,
    pub windows_metadata: usize,
    pub compression: u8,
    pub rdma_capable: u8,
    pub other_flags: [u8; 6],
}

#[repr(C)]
pub struct AccessRights {
    pub location: Location,
    pub rights: u32,
}

functions! {
    VmmApi {
        granularity(*mut u64, *const Properties, u32) = "cuMemGetAllocationGranularity" | "hipMemGetAllocationGranularity";
        create(*mut Handle, u64, *const Properties, u64) = "cuMemCreate" | "hipMemCreate";
        release(Handle) = "cuMemRelease" | "hipMemRelease";
        reserve(*mut Address, u64, u64, Address, u64) = "cuMemAddressReserve" | "hipMemAddressReserve";
        unreserve(Address, u64) = "cuMemAddressFree" | "hipMemAddressFree";
        map(Address, u64, u64, Handle, u64) = "cuMemMap" | "hipMemMap";
        unmap(Address, u64) = "cuMemUnmap" | "hipMemUnmap";
        set_access(Address, u64, *const AccessRights, u64) = "cuMemSetAccess" | "hipMemSetAccess";
        export(*mut c_void, Handle, u32, u64) = "cuMemExportToShareableHandle" | "hipMemExportToShareableHandle";
        import(*mut Handle, *mut c_void, u32) = "cuMemImportFromShareableHandle" | "hipMemImportFromShareableHandle";
    }
}

/// What a runtime has to say about one device's virtual memory.
#[derive(Clone, Copy)]
pub struct VmmSupport {
    pub calls: &'static VmmApi,
    pub multicast: Option<&'static MulticastApi>,
    pub memory_type: u32,
    pub rdma_capable: bool,
}

/// One device's virtual memory, with one kind of shareable handle.
#[derive(Clone, Copy)]
pub struct Vmm {
    pub(super) api: &'static Api,
    calls: &'static VmmApi,
    pub(super) multicast: Option<&'static MulticastApi>,
    pub(super) properties: Properties,
}

/// The runtime's handle of physical memory, or of a multicast object. It is released when this is dropped.
pub struct Allocation {
    pub(super) vmm: Vmm,
    pub(super) handle: Handle,
    pub(super) bytes: u64,
    /// What the addresses of its mappings are multiples of.
    pub(super) granularity: u64,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        call!(self.vmm, self.vmm.calls.release, self.handle).ok();
    }
}

impl Vmm {
    pub fn new(api: &'static Api, support: VmmSupport, device: i32, sharing: Sharing) -> Self {
        let properties = Properties {
            memory_type: support.memory_type,
            handle_type: if sharing == Sharing::Fabric { HANDLE_FABRIC } else { HANDLE_FILE_DESCRIPTOR },
            location: Location { kind: LOCATION_DEVICE, device },
            windows_metadata: 0,
            compression: 0,
            rdma_capable: support.rdma_capable.into(),
            other_flags: [0; 6],
        };
        Self { api, calls: support.calls, multicast: support.multicast, properties }
    }

    fn is_by_fabric(&self) -> bool {
        self.properties.handle_type == HANDLE_FABRIC
    }

    pub(super) fn check(&self, call: &str, code: i32) -> Outcome {
        self.api.check(call, code)
    }

    /// For the calls that go through IMEX. A machine that is not set up for it is not a broken one.
    pub(super) fn naming_imex(&self, fault: Fault) -> Fault {
        match fault.cause {
            Some(Cause::Call { code, .. }) if self.is_by_fabric() && code != errors::OUT_OF_MEMORY => Fault {
                status: if code == errors::NOT_PERMITTED { Status::Unsupported } else { fault.status },
                reason: format!("{}; {IMEX_ADVICE}", fault.reason),
                ..fault
            },
            _ => fault,
        }
    }

    /// HIP's is 4 KiB. Larger blocks get large pages, as memory that is shared by IPC does.
    fn granularity(&self) -> Outcome<u64> {
        let own: u64 = ask!(self, self.calls.granularity, &raw const self.properties, GRANULARITY_RECOMMENDED)?;
        Ok(own.max(IPC_GRANULE))
    }

    pub fn allocate(self, bytes: u64) -> Outcome<Mapping> {
        let granularity = self.granularity()?;
        let bytes = bytes.next_multiple_of(granularity);
        let created = ask!(self, self.calls.create, bytes, &raw const self.properties, 0);
        let handle = created.map_err(|fault| self.naming_imex(fault))?;
        Rc::new(Allocation { vmm: self, handle, bytes, granularity }).map()
    }

    pub fn import(self, shared: &SharedHandle) -> Outcome<Mapping> {
        Rc::new(self.open(shared, self.granularity()?)?).map()
    }

    pub(super) fn open(self, shared: &SharedHandle, granularity: u64) -> Outcome<Allocation> {
        let from = match (&shared.kind, &shared.file) {
            (HandleKind::Fabric(words), _) => words.as_ptr() as usize,
            (_, Some(file)) => file.as_raw_fd() as usize,
            (_, None) => return Err(Fault::failed("its handle came without a file descriptor")),
        };
        let imported = ask!(self, self.calls.import, from as *mut c_void, self.properties.handle_type);
        let handle = imported.map_err(|fault| self.naming_imex(fault))?;
        Ok(Allocation { vmm: self, handle, bytes: shared.bytes, granularity })
    }
}

impl Allocation {
    /// Gives this device an address at which it can read and write all of it.
    pub(super) fn map(self: Rc<Self>) -> Outcome<Mapping> {
        let Self { vmm, handle, bytes, granularity } = *self;
        let calls = vmm.calls;
        let address = ask!(vmm, calls.reserve, bytes, granularity, 0, 0)?;
        let reservation = Mapping::new(address, move || drop(call!(vmm, calls.unreserve, address, bytes)));
        call!(vmm, calls.map, address, bytes, 0, handle, 0)?;
        let mut mapping = Mapping::new(address, move || {
            call!(vmm, calls.unmap, address, bytes).ok();
            drop(reservation);
        });
        mapping.allocation = Some(self);
        let rights = AccessRights { location: vmm.properties.location, rights: ACCESS_READ_WRITE };
        call!(vmm, calls.set_access, address, bytes, &raw const rights, 1)?;
        Ok(mapping)
    }

    pub(super) fn export(&self) -> Outcome<SharedHandle> {
        let vmm = self.vmm;
        let export_to = |place: *mut c_void| {
            let exported = call!(vmm, vmm.calls.export, place, self.handle, vmm.properties.handle_type, 0);
            exported.map_err(|fault| vmm.naming_imex(fault))
        };
        if vmm.is_by_fabric() {
            let mut words = [0; 8];
            export_to(words.as_mut_ptr().cast())?;
            return Ok(SharedHandle { kind: HandleKind::Fabric(words), bytes: self.bytes, file: None });
        }
        let mut descriptor: i32 = -1;
        export_to((&raw mut descriptor).cast())?;
        if descriptor < 0 {
            return Err(Fault::failed(format!("{} gave no file descriptor", vmm.calls.export.name)));
        }
        // SAFETY: the runtime has opened it for the caller to close.
        let file = unsafe { OwnedFd::from_raw_fd(descriptor) };
        Ok(SharedHandle { kind: HandleKind::FileDescriptor, bytes: self.bytes, file: Some(file) })
    }
}
