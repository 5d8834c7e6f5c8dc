//! NCCL or RCCL, which share one interface.

mod call;
mod probing;

pub use call::{Call, Message};
pub use probing::Reply;

use super::library::{Library, ask, call, functions};
use super::{Address, Mapping, Vendor, hip};
use crate::error::{Fault, Outcome};
use crate::model::{Cause, Register};
use call::{Exchanges, Premultiplied};
use serde::{Deserialize, Serialize};
use std::ffi::{CStr, c_char};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::OnceLock;

type Handle = usize;
type TextFunction<Argument> = unsafe extern "C" fn(Argument) -> *const c_char;

const WINDOW_SYMMETRIC: i32 = 1;

/// What rank 0 makes and every rank needs, to form a communicator.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct UniqueId([u64; 16]);

functions! {
    Api {
        version(*mut i32) = "ncclGetVersion";
        unique_id(*mut UniqueId) = "ncclGetUniqueId";
        init_rank(*mut Handle, i32, UniqueId, i32) = "ncclCommInitRank";
        destroy(Handle) = "ncclCommDestroy";
        abort(Handle) = "ncclCommAbort";
        group_start() = "ncclGroupStart";
        group_end() = "ncclGroupEnd";
        allreduce(Address, Address, u64, u32, u32, Handle, Handle) = "ncclAllReduce";
        reduce_scatter(Address, Address, u64, u32, u32, Handle, Handle) = "ncclReduceScatter";
        reduce(Address, Address, u64, u32, u32, i32, Handle, Handle) = "ncclReduce";
        allgather(Address, Address, u64, u32, Handle, Handle) = "ncclAllGather";
        broadcast(Address, Address, u64, u32, i32, Handle, Handle) = "ncclBroadcast";
        send(Address, u64, u32, i32, Handle, Handle) = "ncclSend";
        receive(Address, u64, u32, i32, Handle, Handle) = "ncclRecv";
    }
}

functions! {
    /// Since 2.19.
    Registration {
        allocate(*mut Address, u64) = "ncclMemAlloc";
        free(Address) = "ncclMemFree";
        register(Handle, Address, u64, *mut Handle) = "ncclCommRegister";
        deregister(Handle, Handle) = "ncclCommDeregister";
    }
}

functions! {
    /// Since 2.27.
    Windows {
        register(Handle, Address, u64, *mut Handle, i32) = "ncclCommWindowRegister";
        deregister(Handle, Handle) = "ncclCommWindowDeregister";
    }
}

pub struct Ccl {
    vendor: Vendor,
    /// Such as 23203.
    pub version: u32,
    library: Library,
    api: Api,
    exchanges: Option<Exchanges>,
    premultiplied: Outcome<Premultiplied>,
    error_text: TextFunction<i32>,
    last_error: Option<TextFunction<Handle>>,
}

/// A process drives one device, so it loads one library.
pub fn load(vendor: Vendor) -> Outcome<&'static Ccl> {
    static LOADED: OnceLock<Outcome<Ccl>> = OnceLock::new();
    LOADED.get_or_init(|| Ccl::open(vendor)).as_ref().map_err(Clone::clone)
}

/// The copies of a library in the active virtual or conda environment, which are those that its programs use.
fn in_python(file: &str) -> Vec<PathBuf> {
    let folders = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os);
    let within = |prefix| {
        let lib = PathBuf::from(prefix).join("lib");
        let pythons = lib.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        pythons.map(|python| python.join("site-packages/nvidia/nccl/lib")).chain([lib]).collect::<Vec<_>>()
    };
    folders.flat_map(within).map(|folder| folder.join(file)).filter(|path| path.is_file()).collect()
}

impl Ccl {
    fn open(vendor: Vendor) -> Outcome<Self> {
        let name = vendor.library();
        let (candidates, remedy) = match vendor {
            Vendor::Cuda => (
                [in_python("libnccl.so.2"), vec!["libnccl.so.2".into()]].concat(),
                "install libnccl2, or `pip install nvidia-nccl-cu12` in the active Python environment",
            ),
            Vendor::Hip => (
                [in_python("librccl.so.1"), hip::rocm_paths(&["librccl.so.1"])].concat(),
                "install ROCm's rccl package",
            ),
            Vendor::Cpu => return Err(Fault::unsupported("NCCL and RCCL run only on GPUs")),
        };
        let library = Library::load("P2PBENCH_CCL_LIBRARY", candidates)
            .map_err(|fault| Fault { reason: format!("cannot load {name}: {}; {remedy}", fault.reason), ..fault })?;
        // SAFETY: both take one argument and return a C string.
        let (error_text, last_error) =
            unsafe { (library.function("ncclGetErrorString")?, library.function("ncclGetLastError").ok()) };
        let error_text = error_text.pointer;
        let last_error = last_error.map(|function| function.pointer);
        let api = Api::resolve(library, 0)?;
        let exchanges = Exchanges::resolve(library, 0).or_else(|_| Exchanges::resolve(library, 1)).ok();
        let premultiplied = Premultiplied::resolve(library, 0);
        let ccl = Self { vendor, version: 0, library, api, exchanges, premultiplied, error_text, last_error };
        let code: i32 = ask!(ccl, ccl.api.version)?;
        // Before 2.9, the minor version had one digit.
        let version = if code < 10000 { code / 1000 * 10000 + code % 1000 } else { code };
        Ok(Self { version: version as u32, ..ccl })
    }

    fn check(&self, call: &str, code: i32) -> Outcome {
        if !Reply::is_error(code) {
            return Ok(());
        }
        // SAFETY: both return a C string that the library keeps, and the second ignores its communicator.
        let texts = unsafe {
            [Some((self.error_text)(code)), self.last_error.map(|last_error| last_error(0))]
                .map(|text| text.map(|text| CStr::from_ptr(text).to_string_lossy()).unwrap_or_default())
        };
        let cause = Cause::Call { name: call.into(), code };
        Err(Fault::failed(format!("{call}: {} ({code}) {}", texts[0], texts[1]).trim_end()).caused_by(cause))
    }

    /// Such as "NCCL 2.32.3".
    pub fn title(&self) -> String {
        let version = self.version;
        format!("{} {}.{}.{}", self.vendor.library(), version / 10000, version / 100 % 100, version % 100)
    }

    /// An older library would fail as if something were wrong.
    pub fn require_sharing_a_gpu(&self) -> Outcome {
        const SINCE: u32 = 23000;
        match (self.vendor, self.version) {
            (Vendor::Cuda, SINCE..) => Ok(()),
            _ => Err(Fault::unsupported(format!("{} needs every rank on a GPU of its own", self.title()))),
        }
    }

    pub fn unique_id(&self) -> Outcome<UniqueId> {
        ask!(self, self.api.unique_id)
    }

    /// Memory of the kind that the library can register.
    pub fn allocate(&'static self, bytes: u64) -> Outcome<Mapping> {
        let calls = Registration::resolve(self.library, 0)?;
        let address = ask!(self, calls.allocate, bytes)?;
        Ok(Mapping::new(address, move || drop(call!(self, calls.free, address))))
    }

    /// Returns once every rank has called it.
    pub fn connect(&'static self, id: UniqueId, rank: usize, ranks: usize) -> Outcome<Communicator> {
        let handle = ask!(self, self.api.init_rank, ranks as i32, id, rank as i32)?;
        Ok(Communicator::new(self, handle, rank, ranks))
    }
}

/// Dropping it without `close` aborts it, which also ends its kernels.
pub struct Communicator {
    ccl: &'static Ccl,
    handle: Handle,
    rank: i32,
    ranks: i32,
    registered: Vec<(Register, Handle)>,
    /// A copy of `handle` that checks for errors hold weakly, until the communicator ends.
    live_handle: Option<Rc<Handle>>,
}

impl Communicator {
    fn new(ccl: &'static Ccl, handle: Handle, rank: usize, ranks: usize) -> Self {
        Self {
            ccl,
            handle,
            rank: rank as i32,
            ranks: ranks as i32,
            registered: Vec::new(),
            live_handle: Some(Rc::new(handle)),
        }
    }

    pub fn rank(&self) -> usize {
        self.rank as usize
    }

    pub fn ranks(&self) -> usize {
        self.ranks as usize
    }

    pub fn register(&mut self, how: Register, address: Address, bytes: u64) -> Outcome {
        let ccl = self.ccl;
        let mut handle = 0;
        match how {
            Register::Local => {
                let calls = Registration::resolve(ccl.library, 0)?;
                call!(ccl, calls.register, self.handle, address, bytes, &raw mut handle)?;
            }
            Register::Symmetric => {
                let calls = Windows::resolve(ccl.library, 0)?;
                call!(ccl, calls.register, self.handle, address, bytes, &raw mut handle, WINDOW_SYMMETRIC)?;
            }
        }
        // Where it cannot register, the library succeeds and does nothing.
        if handle == 0 {
            return Err(Fault::unsupported(format!(
                "{} declined {how} registration on these GPUs",
                ccl.vendor.library()
            )));
        }
        self.registered.push((how, handle));
        Ok(())
    }

    pub fn deregister(&mut self) -> Outcome {
        let ccl = self.ccl;
        for (how, handle) in self.registered.drain(..) {
            let deregister = match how {
                Register::Local => Registration::resolve(ccl.library, 0)?.deregister,
                Register::Symmetric => Windows::resolve(ccl.library, 0)?.deregister,
            };
            call!(ccl, deregister, self.handle, handle)?;
        }
        Ok(())
    }

    /// Its work must have finished, and any graph that holds it must be gone.
    pub fn close(&mut self) -> Outcome {
        self.deregister()?;
        self.live_handle = None;
        call!(self.ccl, self.ccl.api.destroy, std::mem::take(&mut self.handle))
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if self.handle != 0 {
            call!(self.ccl, self.ccl.api.abort, self.handle).ok();
        }
    }
}
