//! Allocating memory, and sharing it between ranks by either route.

use super::Rank;
use crate::backend::{Address, HostMemory, IPC_GRANULE, Mapping, Purpose, cpu};
use crate::error::{Fault, Outcome};
use crate::group::free_bytes;
use crate::model::Route;
use crate::units::{self, MIB};
use rustix::fs::{FallocateFlags, fallocate};
use std::fs::File;
use tempfile::NamedTempFile;

/// Left free in shared memory for the small files by which ranks talk.
const MESSAGE_ROOM: u64 = MIB;

/// Only the name travels: the folder may be mounted elsewhere in a peer's container.
pub(super) fn name_of(file: &NamedTempFile) -> Option<String> {
    file.path().file_name()?.to_str().map(String::from)
}

impl Rank<'_> {
    pub fn allocate(&self, bytes: u64, purpose: Purpose) -> Outcome<Address> {
        self.step(&format!("allocate {}", units::size(bytes)));
        let device = &self.open.device;
        Ok(self.keep(match purpose {
            Purpose::Shared => device.allocate_shared(bytes, self.context.sharing)?,
            _ => device.allocate(bytes, purpose)?,
        }))
    }

    /// Holds memory from elsewhere until the rank closes.
    pub fn keep(&self, mapping: Mapping) -> Address {
        let address = mapping.address;
        self.owned.borrow_mut().push(mapping);
        address
    }

    fn least_of_all(&self, mine: u64) -> Outcome<u64> {
        Ok(self.group.all_gather(&mine)?.into_iter().fold(mine, u64::min))
    }

    pub fn free_device_bytes(&self) -> Outcome<u64> {
        self.open.device.free_bytes()
    }

    /// How much every rank can allocate, leaving the driver and libraries some.
    pub fn room(&self, purpose: Purpose) -> Outcome<u64> {
        // The all-gather below keeps ranks that share a device from allocating before all have read its free memory.
        let share = if purpose == Purpose::Host || !self.devices[self.index()].is_gpu() {
            cpu::free_host_bytes()? / 2 / self.count().min(16) as u64
        } else {
            self.free_device_bytes()? / u64::from(self.ranks_on_device())
        };
        let granule = if purpose == Purpose::Shared { IPC_GRANULE } else { 1 };
        self.least_of_all(share / 10 * 9 / granule * granule)
    }

    /// How much every rank can share over the host route.
    pub fn shared_host_room(&self) -> Outcome<u64> {
        let free = self.free_shared_host_bytes()?.min(cpu::free_host_bytes()? / 2);
        self.least_of_all(free / self.count() as u64)
    }

    fn free_shared_host_bytes(&self) -> Outcome<u64> {
        let folder = self.context.memory_folder;
        let free = free_bytes(folder).map_err(|error| Fault::no_resource(format!("{}: {error}", folder.display())))?;
        Ok(free.saturating_sub(MESSAGE_ROOM))
    }

    /// Where ranks keep the few words by which they stay in step. Host memory keeps those off the link that is being
    /// tested, but between nodes there is only that link.
    pub fn control_route(&self) -> Route {
        if self.context.spans_nodes { Route::Peer } else { Route::Host }
    }

    /// Each rank offers `bytes` of zeroed memory, or none with 0. Gives every rank's as this device sees it.
    pub fn share(&self, bytes: u64, route: Route) -> Outcome<Vec<Address>> {
        if route == Route::Host { self.share_host(bytes) } else { self.share_with(bytes, |_| true) }
    }

    /// The same in device memory, opening only that of the ranks that this one `wants`.
    pub fn share_with(&self, bytes: u64, wants: impl Fn(usize) -> bool) -> Outcome<Vec<Address>> {
        let own = (bytes > 0).then(|| self.allocate(bytes, Purpose::Shared)).transpose()?;
        if let Some(own) = own {
            self.set(own, bytes, 0)?;
            self.finish()?;
        }
        self.expose(own, wants)
    }

    fn share_host(&self, bytes: u64) -> Outcome<Vec<Address>> {
        self.step(&format!("reserve {} of shared host memory", units::size(bytes)));
        if self.context.spans_nodes {
            return Err(Fault::unsupported("ranks on different nodes have no host memory in common"));
        }
        let own = (bytes > 0).then(|| self.reserve_file(bytes)).transpose()?;
        let name = own.as_ref().and_then(name_of);
        let pin = |(rank, name): (usize, Option<String>)| {
            let Some(name) = name else { return Ok(0) };
            self.step(&format!("pin the host memory of {}", self.group.name(rank)));
            Ok(self.keep(self.open.device.pin(&self.map_file(&name)?)?))
        };
        let addresses = self.group.all_gather(&name)?.into_iter().enumerate().map(pin).collect::<Outcome<_>>();
        // Abort before the file is deleted. Otherwise a peer could report the missing file as the cause.
        let addresses = addresses.map_err(|fault| self.context.abort(fault))?;
        self.group.barrier()?;
        Ok(addresses)
    }

    pub(super) fn map_file(&self, name: &str) -> Outcome<HostMemory> {
        let path = self.context.memory_folder.join(name);
        let memory = File::options().read(true).write(true).open(&path).and_then(|file| HostMemory::of_file(&file));
        memory.map_err(|error| Fault::failed(format!("{}: {error}; all ranks must share one /dev/shm", path.display())))
    }

    /// Reserved whole, because touching a sparse file on a full tmpfs raises SIGBUS.
    pub(super) fn reserve_file(&self, bytes: u64) -> Outcome<NamedTempFile> {
        let folder = self.context.memory_folder;
        let free = self.free_shared_host_bytes()?;
        let bytes = bytes.next_multiple_of(rustix::param::page_size() as u64);
        let too_small = |cause: String| {
            Fault::no_resource(format!("{} {cause}; enlarge it (with Docker, --shm-size)", folder.display()))
        };
        if bytes > free {
            return Err(too_small(format!("has only {} to spare", units::size(free))));
        }
        let reserve = |file| Ok(fallocate(&file, FallocateFlags::empty(), 0, bytes).map(|()| file)?);
        NamedTempFile::new_in(folder).and_then(reserve).map_err(|error| too_small(format!("refused: {error}")))
    }
}
