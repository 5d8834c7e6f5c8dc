//! Copies that keep a pair's link full, in both directions, while its latency is measured.

use crate::backend::{Address, Purpose, Stream};
use crate::error::{Fault, Outcome};
use crate::model::Route;
use crate::rank::{Blame, Pattern, Rank};
use crate::units::MIB;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

const COPY_BYTES: u64 = 128 * MIB;
/// More would fill a driver's queue, and hold up the kernels that are to run beside them.
const MOST_COPIES: u32 = 512;

struct Lane {
    stream: Rc<dyn Stream>,
    to: Address,
    from: Address,
}

pub struct Load {
    lanes: Vec<Lane>,
    bytes: u64,
    copies: Cell<u32>,
    /// Where data arrives on this rank, and from which.
    arrivals: Vec<(Address, usize)>,
}

impl Load {
    /// Each GPU writes to its peer, or on the host route to and from host memory.
    pub fn new(rank: &Rank, route: Route) -> Outcome<Self> {
        let room = rank.room(Purpose::Private)?.min(rank.room(Purpose::Host)?);
        let bytes = 1 << (room / 4).clamp(MIB, COPY_BYTES).ilog2();
        let me = rank.index();
        let peer = 1 - rank.index();
        let source = |purpose| {
            let address = rank.allocate(bytes, purpose)?;
            rank.fill(address, &Pattern::words(bytes, me, 1)).map(|()| address)
        };
        let (copies, arrivals) = if route != Route::Host {
            let targets = rank.share(bytes, route)?;
            (vec![(targets[peer], source(Purpose::Private)?)], vec![(targets[me], peer)])
        } else if rank.devices[me].is_gpu() {
            let on_host = rank.allocate(bytes, Purpose::Host)?;
            let on_device = rank.allocate(bytes, Purpose::Private)?;
            rank.poison(on_host, bytes)?;
            rank.poison(on_device, bytes)?;
            let copies = vec![(on_host, source(Purpose::Private)?), (on_device, source(Purpose::Host)?)];
            (copies, vec![(on_host, me), (on_device, me)])
        } else {
            Default::default()
        };
        rank.finish()?;
        let lanes = copies.into_iter().map(|(to, from)| Ok(Lane { stream: rank.another_stream()?, to, from }));
        Ok(Self { lanes: lanes.collect::<Outcome<_>>()?, bytes, copies: Cell::new(1), arrivals })
    }

    /// Runs what `queue` queues under load. False if the load ended first; the next will then last longer.
    pub fn covers(&self, rank: &Rank, queue: impl FnOnce() -> Outcome) -> Outcome<bool> {
        for _ in 0..self.copies.get() {
            self.lanes.iter().try_for_each(|lane| lane.stream.copy(lane.to, lane.from, self.bytes))?;
        }
        rank.group.barrier()?;
        queue()?;
        rank.sync_main_stream()?;
        rank.group.barrier()?;
        let ended = self.lanes.iter().any(|lane| lane.stream.finishes_within(Duration::ZERO) != Ok(false));
        let could_last_longer = self.copies.get() < MOST_COPIES;
        if ended && !could_last_longer {
            return Err(Fault::unsupported("the copies that load the link do not run beside the kernel"));
        }
        self.copies.set(self.copies.get() << u32::from(ended));
        Ok(!rank.group.all_gather(&ended)?.contains(&true))
    }

    /// Every copy of a lane carries the same data to the same place, so this checks what the last one left.
    pub fn verify(&self, rank: &Rank) -> Outcome {
        self.arrivals.iter().try_for_each(|&(at, from)| rank.verify(at, &Pattern::words(self.bytes, from, 1)))?;
        rank.sync_and_check(Blame::Stall)
    }
}
