//! Whether peers reach all of a GPU's memory, by a sample of pages. A small BAR or an IOMMU can cut off its upper part.
//!
//! Allocating a whole GPU is slow, so one case serves several peers, which take turns.

use super::task::Deadlines;
use super::transfer::Mover;
use crate::backend::{Address, IPC_GRANULE, Purpose};
use crate::error::{Fault, Outcome};
use crate::model::{CaseKey, CheckSpec, Corruption, Figures, KeyTemplate, Mechanism, Row, Spec, Status};
use crate::rank::{Pattern, Rank, Rows};
use crate::suite::Measure;
use crate::units::{self, GIB, KIB};
use serde::{Deserialize, Serialize};

/// The rank whose memory is tested. All others are its peers.
const OWNER: usize = 0;
/// A GPU without NVSwitch is connected to no more at once.
pub const MOST_PEERS: usize = 8;
const PAGE_BYTES: u64 = 4 * KIB;
const FEWEST_PAGES: u64 = 32;
/// The share of the free memory that is left to the driver.
const RESERVE_DIVISOR: u64 = 128;
/// After each allocation that is refused, a tenth less is asked for.
const ALLOCATION_TRIES: u32 = 8;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct AllMemory;

/// Pages at even distances, from the start of an allocation to its end, with at least one in each GiB.
#[derive(Clone, Copy)]
struct Pages {
    count: u64,
    stride: u64,
}

impl Pages {
    fn over(bytes: u64) -> Self {
        let count = FEWEST_PAGES.max(bytes.div_ceil(GIB) + 1);
        Self { count, stride: (bytes / PAGE_BYTES - 1) / (count - 1) * PAGE_BYTES }
    }

    /// The same pages side by side.
    fn packed(self) -> Self {
        Self { stride: PAGE_BYTES, ..self }
    }

    fn pattern(self, seed: u32) -> Pattern {
        Pattern { slots: self.count as u32, slot_bytes: self.stride, ..Pattern::words(PAGE_BYTES, OWNER, seed) }
    }
}

/// Other processes keep room to grow by as much as is in use. Memory that is also the host's keeps half.
fn wanted_bytes(rank: &Rank) -> Outcome<u64> {
    let free = rank.free_device_bytes()?;
    let used = rank.devices[OWNER].record.memory_bytes.unwrap_or(free).saturating_sub(free);
    let left = if rank.abilities().shares_host_memory { free } else { used };
    Ok(free - left.clamp(free / RESERVE_DIVISOR, free / 2))
}

/// The address and size of as much as the driver grants.
fn allocate_most(rank: &Rank) -> Outcome<(Address, u64)> {
    let mut wanted = wanted_bytes(rank)?;
    let mut tries = 1;
    loop {
        let bytes = (wanted / IPC_GRANULE).max(1) * IPC_GRANULE;
        match rank.allocate(bytes, Purpose::Shared) {
            Err(fault) if fault.status == Status::Skipped && tries < ALLOCATION_TRIES => tries += 1,
            allocated => return allocated.map(|address| (address, bytes)),
        }
        wanted -= wanted / 10;
    }
}

/// One peer's turn, as this rank sees it.
struct Turn<'a> {
    rank: &'a Rank<'a>,
    peer: usize,
    pages: Pages,
    /// The owner's memory.
    spread: Address,
    /// The peer's copy of the pages.
    packed: Address,
}

impl Turn<'_> {
    /// `work` is done by one rank while the others wait, and all get what it found.
    fn by<T>(&self, worker: usize, step: &str, work: impl FnOnce() -> Outcome<T>) -> Outcome<Option<T>>
    where
        T: Serialize + serde::de::DeserializeOwned,
    {
        let rank = self.rank;
        let mut own = None;
        if rank.index() == worker {
            rank.step(step);
            own = Some(work()?);
            rank.finish()?;
        }
        Ok(rank.group.all_gather(&own)?.swap_remove(worker))
    }

    /// Gives the wrong data, with its offset in the owner's memory.
    fn carry(&self, mover: Mover, is_write: bool) -> Outcome<Option<Corruption>> {
        let rank = self.rank;
        let of_owner = (OWNER, self.spread, self.pages);
        let of_peer = (self.peer, self.packed, self.pages.packed());
        let (sender, from, sent) = if is_write { of_peer } else { of_owner };
        let (receiver, to, received) = if is_write { of_owner } else { of_peer };
        let seed = rank.group.broadcast(OWNER, fastrand::u32(..))?;
        self.by(sender, "fill its own memory", || rank.fill(from, &sent.pattern(seed)))?;
        let copy = |page| mover.copy(rank, to + page * received.stride, from + page * sent.stride, PAGE_BYTES);
        let attempt = format!("reach all of the memory of {}", rank.group.name(OWNER));
        self.by(self.peer, &attempt, || (0..sent.count).try_for_each(copy))?;
        let verify = || rank.verify(to, &received.pattern(seed)).and_then(|()| rank.take_corruption());
        let in_owner = |offset: u64| offset / received.stride * self.pages.stride + offset % received.stride;
        let found = self.by(receiver, "verify its own memory", verify)?.flatten();
        Ok(found.map(|found| Corruption { offset: in_owner(found.offset), ..found }))
    }

    fn first_fault(&self, bytes: u64) -> Outcome<Option<Fault>> {
        let [peer, owner] = [self.peer, OWNER].map(|rank| self.rank.devices[rank].endpoint());
        let ways = [("copies", Mover::Engine, true), ("writes", Mover::Kernel, true), ("reads", Mover::Kernel, false)];
        for (noun, mover, is_write) in ways {
            if let Some(found) = self.carry(mover, is_write)? {
                let size = units::size(bytes);
                let reason = format!("{noun} by {peer} do not reach all {size} of the memory of {owner}: {found}");
                return Ok(Some(Fault::corrupt(reason, found)));
            }
        }
        Ok(None)
    }
}

impl Measure for AllMemory {
    fn keys(&self, template: &KeyTemplate) -> Vec<CaseKey> {
        let spec = Spec::Check(CheckSpec { mechanism: Some(Mechanism::AllMemory), packet: None });
        let key = |peer: &_| {
            template.key_between(vec![Clone::clone(peer), template.ranks[OWNER].clone()], spec.clone(), None)
        };
        template.ranks[OWNER + 1..].iter().map(key).collect()
    }

    fn run(&self, rank: &Rank, rows: &Rows) -> Outcome {
        let deadlines = Deadlines::within(rank.group.timeout());
        let capacity = rank.devices[OWNER].record.memory_bytes.unwrap_or(IPC_GRANULE);
        let packed = rank.allocate(Pages::over(capacity).count * PAGE_BYTES, Purpose::Private)?;
        rank.group.barrier()?;
        let allocate = || (rank.index() == OWNER).then(|| allocate_most(rank)).transpose();
        let own = rank.slow_step("allocate its free memory", allocate)?;
        let bytes = rank.group.broadcast(OWNER, own.map_or(0, |(_, bytes)| bytes))?;
        let pages = Pages::over(bytes);
        for (peer, key) in (OWNER + 1..).zip(self.keys(rows.template)) {
            rank.group.set_timeout(deadlines.set_up)?;
            let spread = rank.expose(own.map(|(address, _)| address), |_| rank.index() == peer)?[OWNER];
            rank.group.set_timeout(deadlines.opening)?;
            let fault = Turn { rank, peer, pages, spread, packed }.first_fault(bytes)?;
            let mut row = Row::new(key, fault.map_or(Ok(Figures { verified: true, ..Figures::default() }), Err));
            row.details.footprint_bytes = Some(bytes);
            row.details.bytes_verified = row.is_verified().then_some(3 * pages.count * PAGE_BYTES);
            rows.deliver(row);
        }
        rank.group.set_timeout(deadlines.set_up)
    }

    fn needs_processes(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_at_most_a_gib_apart_and_reach_the_end() {
        for bytes in [IPC_GRANULE, 23 * GIB + IPC_GRANULE, 31 * GIB, 139 * GIB - IPC_GRANULE, 288 * GIB] {
            let Pages { count, stride } = Pages::over(bytes);
            let end = (count - 1) * stride + PAGE_BYTES;
            assert!((PAGE_BYTES..=GIB).contains(&stride), "{bytes}");
            assert!(end <= bytes && bytes - end < count * PAGE_BYTES, "{bytes}");
        }
    }
}
