//! What a test has to work with: one device, its streams and memory, and the group.
//!
//! Everything allocated, imported or pinned belongs to the `Rank` until `Rank::close`, which releases it in the one
//! safe order whether or not the test succeeded.

mod clock;
mod copy;
mod descriptors;
mod fill;
mod gate;
mod handoff;
mod host_barrier;
mod memory;
mod pattern;
mod proxy;
mod recipe;
mod rows;
mod sharing;
mod wait;
mod words;

pub use handoff::{Count, Handoff};
pub use host_barrier::HostBarrier;
pub use pattern::{POISON, Pattern, Values};
pub use rows::Rows;
pub use wait::{Blame, KernelReport, Watchdog};

use crate::backend::{Abilities, Address, Device, DeviceInfo, Grid, HostMemory, KernelId, Mapping, Purpose, Stream};
use crate::error::{Fault, Outcome};
use crate::group::Group;
use crate::model::{Sharing, Status};
use bytemuck::Pod;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::path::Path;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Starting a runtime, compiling kernels or connecting a library may take this many timeouts.
pub const SET_UP_TIMEOUTS: u32 = 6;
/// How long a rank that has failed waits for its kernels to leave, and then for its peers to close its memory.
const CLOSE_TIMEOUT_AFTER_FAULT: Duration = Duration::from_millis(500);
/// In a block of `Rank::free_grid`.
const THREADS: u32 = 256;
const IDLE: &str = "idle";
const CLOSED: &str = "closed";

/// A device, with what is learned about it once for the life of the process.
pub struct OpenDevice {
    device: Arc<dyn Device>,
    ns_per_tick: OnceLock<f64>,
}

impl OpenDevice {
    pub fn new(device: Box<dyn Device>) -> Self {
        Self { device: device.into(), ns_per_tick: OnceLock::new() }
    }
}

/// A loaded kernel whose argument block is an `A`.
pub struct Kernel<A>(KernelId, PhantomData<A>);

impl<A: Pod> Kernel<A> {
    fn load(device: &dyn Device, module: &str, name: &str) -> Outcome<Self> {
        Ok(Self(device.kernel(module, name)?, PhantomData))
    }

    pub fn launch(&self, stream: &dyn Stream, grid: Grid, args: &A) -> Outcome {
        stream.launch(self.0, grid, bytemuck::bytes_of(args))
    }

    /// For a kernel whose argument block only begins with an `A`.
    pub fn launch_with(&self, stream: &dyn Stream, grid: Grid, args: &A, rest: &[u8]) -> Outcome {
        stream.launch(self.0, grid, &[bytemuck::bytes_of(args), rest].concat())
    }
}

/// What a rank knows before it has opened its device.
#[derive(Clone, Copy)]
pub struct RankContext<'a> {
    pub group: &'a Group,
    /// Every rank's device.
    pub devices: &'a [DeviceInfo],
    pub memory_folder: &'a Path,
    /// Whether some ranks are on different nodes, and so have no host memory in common.
    pub spans_nodes: bool,
    /// How peers open device memory.
    pub sharing: Sharing,
    pub timeout: Duration,
    /// Tells the supervisor each step before it begins, so that a crash or a stall can be reported with it.
    pub announce: &'a dyn Fn(&str),
    pub step: &'a RefCell<String>,
}

impl RankContext<'_> {
    /// Names what comes next, as in "cuda:0 could not ...".
    pub fn step(&self, step: &str) {
        log::debug!("{step}");
        self.step.replace(step.into());
        (self.announce)(step);
    }

    /// What a rank that never opened its device does in place of `Rank::close`.
    pub fn close_unopened(&self) {
        for stage in [IDLE, CLOSED] {
            self.group.exit_barrier(stage, Duration::ZERO);
        }
    }

    /// Stops every rank, saying who failed at which step. Gives the group's first fault, which may be another's.
    pub fn abort(&self, fault: Fault) -> Fault {
        log::debug!("aborting with status {}: {fault}", fault.status);
        let name = self.group.name(self.group.rank());
        self.group.abort(fault.during(&format!("{name} could not {}", self.step.borrow())))
    }
}

pub struct Rank<'a> {
    pub group: &'a Group,
    pub devices: &'a [DeviceInfo],
    context: RankContext<'a>,
    open: &'a OpenDevice,
    /// The stream that the methods here use.
    pub stream: Rc<dyn Stream>,
    streams: RefCell<Vec<Rc<dyn Stream>>>,
    proxy: RefCell<Option<proxy::Proxy>>,
    imported: RefCell<Vec<Mapping>>,
    owned: RefCell<Vec<Mapping>>,
    /// The status words, and after them room for transfers to and from the host.
    pinned: HostMemory,
    pinned_address: Address,
    tally: Address,
    marks: Cell<u64>,
    /// What a report of wrong data or of a stall names as its source.
    algorithm: RefCell<Option<String>>,
    library_check: RefCell<Box<dyn Fn() -> Outcome>>,
    fill_kernels: fill::FillKernels,
    copy_kernels: copy::CopyKernels,
    gate_kernels: gate::GateKernels,
}

impl<'a> Rank<'a> {
    pub fn open(open: &'a OpenDevice, context: RankContext<'a>) -> Outcome<Self> {
        let device = &*open.device;
        device.enter()?;
        let fill_kernels = fill::FillKernels::load(device)?;
        let copy_kernels = copy::CopyKernels::load(device)?;
        let gate_kernels = gate::GateKernels::load(device)?;
        let stream: Rc<dyn Stream> = device.stream()?.into();
        let pinned = HostMemory::anonymous(wait::STATUS_BYTES + words::STAGING_BYTES)
            .map_err(|error| Fault::no_resource(format!("no host memory: {error}")))?;
        let pinning = device.pin(&pinned)?;
        let tally = device.allocate(words::TALLY_BYTES, Purpose::Private)?;
        Ok(Self {
            group: context.group,
            devices: context.devices,
            context,
            open,
            streams: RefCell::new(vec![stream.clone()]),
            stream,
            proxy: RefCell::default(),
            imported: RefCell::default(),
            pinned,
            pinned_address: pinning.address,
            tally: tally.address,
            owned: RefCell::new(vec![pinning, tally]),
            marks: Cell::new(0),
            algorithm: RefCell::default(),
            library_check: RefCell::new(Box::new(|| Ok(()))),
            fill_kernels,
            copy_kernels,
            gate_kernels,
        })
    }

    /// Ends the set-up that began with `open`.
    pub fn get_ready(&self) -> Outcome {
        if self.open.ns_per_tick.get().is_none() {
            let measured = self.calibrate()?;
            log::debug!("the device's steady clock ticks every {measured:.4} ns");
            self.open.ns_per_tick.get_or_init(|| measured);
        }
        self.clear_tally()?;
        // If copies to the host are broken, the tally would look like wrong data from a peer.
        if self.read_tally()?.is_some() {
            return Err(Fault::new(Status::Corrupt, "zeros copied from the device to the host arrived changed"));
        }
        self.group.barrier()?;
        self.group.set_timeout(self.context.timeout)
    }

    pub fn index(&self) -> usize {
        self.group.rank()
    }

    pub fn count(&self) -> usize {
        self.group.size()
    }

    pub fn abilities(&self) -> &Abilities {
        &self.devices[self.index()].abilities
    }

    /// How many ranks, this one included, run on its device.
    pub fn ranks_on_device(&self) -> u32 {
        self.devices.iter().filter(|device| device.is(&self.devices[self.index()])).count() as u32
    }

    /// `threads`, or as many as a block of this device has.
    pub fn grid(&self, blocks: u32, threads: u32) -> Grid {
        Grid { blocks, threads: threads.min(self.abilities().block_width), dependent_launch: false }
    }

    /// For kernels that wait for nothing. A block of one thread is a whole core, which more blocks would only divide.
    fn free_grid(&self, wanted_blocks: u64) -> Grid {
        let abilities = self.abilities();
        let most = if abilities.block_width < THREADS { abilities.multiprocessors } else { 1 << 23 };
        self.grid(wanted_blocks.clamp(1, most.into()) as u32, THREADS)
    }

    pub fn step(&self, step: &str) {
        self.context.step(step);
    }

    /// A step that all ranks take together, and that may rightly outlast the timeout.
    pub fn slow_step<T>(&self, step: &str, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        self.step(step);
        let usual = self.group.timeout();
        self.group.set_timeout(usual.max(self.context.timeout * SET_UP_TIMEOUTS))?;
        let done = work()?;
        self.group.barrier()?;
        self.group.set_timeout(usual)?;
        Ok(done)
    }

    /// Lengthens the timeout by the time that the work ahead may take. All ranks must give the same.
    pub fn extend_timeout(&self, work: Duration) -> Outcome {
        self.group.set_timeout(self.context.timeout + work)
    }

    /// All ranks load their kernels together, before any of them spins.
    pub fn kernel<A: Pod>(&self, module: &str, name: &str) -> Outcome<Kernel<A>> {
        self.slow_step("load its kernels", || Kernel::load(&*self.open.device, module, name))
    }

    pub fn another_stream(&self) -> Outcome<Rc<dyn Stream>> {
        let stream: Rc<dyn Stream> = self.open.device.stream()?.into();
        self.streams.borrow_mut().push(stream.clone());
        Ok(stream)
    }

    /// Releases everything. False if that was not safe, in which case the process must end instead.
    pub fn close(self, succeeded: bool) -> bool {
        self.step("release its memory");
        self.abort_kernels();
        let timeout = if succeeded { self.context.timeout } else { CLOSE_TIMEOUT_AFTER_FAULT };
        let idle = self.streams.borrow().iter().all(|stream| stream.finishes_within(timeout) == Ok(true));
        let idle = self.stop_proxy(timeout) && idle;
        // Unmapping can wait for the kernels of other ranks on the same GPU, and those for ours.
        let all_idle = idle && self.group.exit_barrier(IDLE, timeout);
        if all_idle {
            self.imported.take();
        }
        let safe = all_idle && self.group.exit_barrier(CLOSED, timeout);
        if !safe {
            log::debug!("a kernel or a peer may still use its memory, so this worker must exit instead of freeing it");
            std::mem::forget(self);
        }
        safe
    }
}
