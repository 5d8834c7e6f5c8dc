//! What a test has to work with: one device, its streams and memory, and the group.
//!
//! Everything allocated, imported or pinned belongs to the `Rank` until `Rank::close`, which releases it in the one
//! safe order whether or not the test succeeded.

mod clock;
mod data;
mod memory;
mod pattern;
mod watch;
mod words;

pub use pattern::{POISON, Pattern, Values};
pub use watch::{Blame, Seen, Watch};

use crate::backend::{Abilities, Address, Device, DeviceInfo, Grid, HostMemory, KernelId, Mapping, Purpose, Stream};
use crate::error::{Fault, Outcome};
use crate::group::Group;
use crate::record::Status;
use bytemuck::Pod;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::path::Path;
use std::rc::Rc;
use std::sync::OnceLock;
use std::time::Duration;

/// Starting a runtime, compiling kernels or connecting a library may take this many timeouts.
pub const SET_UP_TIMEOUTS: u32 = 6;
/// How long a rank that has failed waits for its kernels to leave, and then for its peers to close its memory.
const HASTY_CLOSING: Duration = Duration::from_millis(500);
const IDLE: &str = "idle";
const CLOSED: &str = "closed";

/// A device, with what is learned about it once for the life of the process.
pub struct OpenDevice {
    device: Box<dyn Device>,
    ns_per_tick: OnceLock<f64>,
}

impl OpenDevice {
    pub fn new(device: Box<dyn Device>) -> Self {
        Self { device, ns_per_tick: OnceLock::new() }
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
}

/// Where a rank stands, before it has touched its device.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub group: &'a Group,
    /// Every rank's device.
    pub devices: &'a [DeviceInfo],
    pub memory_folder: &'a Path,
    pub timeout: Duration,
    /// Hears what the rank is about to try, so that a crash or a stall can be named.
    pub announce: &'a dyn Fn(&str),
    pub attempt: &'a RefCell<String>,
}

impl Place<'_> {
    /// Names what comes next, as in "cuda:0 could not ...".
    pub fn step(&self, attempt: &str) {
        self.attempt.replace(attempt.into());
        (self.announce)(attempt);
    }

    /// What a rank that never opened its device does in place of `Rank::close`.
    pub fn leave_empty_handed(&self) {
        for occasion in [IDLE, CLOSED] {
            self.group.part(occasion, Duration::ZERO);
        }
    }

    /// Stops every rank, saying who failed at which step. Gives the group's first fault, which may be another's.
    pub fn give_up(&self, fault: Fault) -> Fault {
        let name = self.group.name(self.group.rank());
        self.group.give_up(fault.during(&format!("{name} could not {}", self.attempt.borrow())))
    }
}

pub struct Rank<'a> {
    pub group: &'a Group,
    pub devices: &'a [DeviceInfo],
    place: Place<'a>,
    open: &'a OpenDevice,
    /// The stream that the methods here use.
    pub stream: Rc<dyn Stream>,
    streams: RefCell<Vec<Rc<dyn Stream>>>,
    imported: RefCell<Vec<Mapping>>,
    owned: RefCell<Vec<Mapping>>,
    /// The status words, and after them room for transfers to and from the host.
    pinned: HostMemory,
    pinned_address: Address,
    tally: Address,
    marks: Cell<u64>,
    kernels: data::Kernels,
}

impl<'a> Rank<'a> {
    pub fn open(open: &'a OpenDevice, place: Place<'a>) -> Outcome<Self> {
        let device = &*open.device;
        device.enter()?;
        let kernels = data::Kernels::load(device)?;
        let stream: Rc<dyn Stream> = device.stream()?.into();
        let pinned = HostMemory::anonymous(watch::STATUS_BYTES + words::STAGING_BYTES)
            .map_err(|error| Fault::skipped(format!("no host memory: {error}")))?;
        let (pinning, tally) = (device.pin(&pinned)?, device.allocate(words::TALLY_BYTES, Purpose::Private)?);
        Ok(Self {
            group: place.group,
            devices: place.devices,
            place,
            open,
            streams: RefCell::new(vec![stream.clone()]),
            stream,
            imported: RefCell::default(),
            pinned,
            pinned_address: pinning.address,
            tally: tally.address,
            owned: RefCell::new(vec![pinning, tally]),
            marks: Cell::new(0),
            kernels,
        })
    }

    /// Ends the set-up that began with `open`.
    pub fn get_ready(&self) -> Outcome {
        if self.open.ns_per_tick.get().is_none() {
            let measured = self.calibrate()?;
            self.open.ns_per_tick.get_or_init(|| measured);
        }
        self.clear_tally()?;
        // Otherwise the damage would be read as a count of wrong words, and blamed on a peer.
        if self.read_tally()?.is_some() {
            return Err(Fault::new(Status::Corrupt, "zeros copied from the device to the host arrived changed"));
        }
        self.group.barrier()?;
        self.group.set_patience(self.place.timeout)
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

    /// How many ranks, its own included, run on the device of rank `index`.
    pub fn sharing(&self, index: usize) -> u32 {
        self.devices.iter().filter(|device| device.is(&self.devices[index])).count() as u32
    }

    /// `threads`, or as many as a block of this device has.
    pub fn grid(&self, blocks: u32, threads: u32) -> Grid {
        Grid { blocks, threads: threads.min(self.abilities().block_width), starts_early: false }
    }

    pub fn step(&self, attempt: &str) {
        self.place.step(attempt);
    }

    /// A step that all ranks take together, and that may rightly outlast the timeout.
    pub fn slow_step<T>(&self, attempt: &str, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        self.step(attempt);
        let usual = self.group.patience();
        self.group.set_patience(usual.max(self.place.timeout * SET_UP_TIMEOUTS))?;
        let done = work()?;
        self.group.barrier()?;
        self.group.set_patience(usual)?;
        Ok(done)
    }

    /// Lengthens every deadline by the time that the work ahead may take. All ranks must allow the same.
    pub fn allow(&self, work: Duration) -> Outcome {
        self.group.set_patience(self.place.timeout + work)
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
        let patience = if succeeded { self.place.timeout } else { HASTY_CLOSING };
        let idle = self.streams.borrow().iter().all(|stream| stream.finishes_within(patience) == Ok(true));
        // Unmapping can wait for the kernels of other ranks on the same GPU, and those for ours.
        let all_idle = idle && self.group.part(IDLE, patience);
        if all_idle {
            self.imported.take();
        }
        let safe = all_idle && self.group.part(CLOSED, patience);
        if !safe {
            std::mem::forget(self);
        }
        safe
    }
}
