//! Collectives by our own kernels.

mod args;
mod direct;
mod eligibility;
mod limits;
mod mailboxes;
mod multicast;
mod packets;
mod pipeline;
mod ring;
mod staged;
mod tracing;
mod variants;

pub use args::MAX_RANKS;
pub use eligibility::{Choice, Links};
pub use limits::MAX_BLOCKS;
pub use multicast::could_win as multicast_could_win;
pub use tracing::can_trace;

use super::pool::Pool;
use super::ring::Ring;
use super::routing::{self, Buffers};
use super::shape::{Batch, Shape};
use super::{Candidate, Collective, MAX_BATCH, Prepared, Sweep, Tracing};
use crate::backend::{Address, Grid, Purpose};
use crate::error::{Fault, Outcome};
use crate::model::{Details, Hop, Op, Route};
use crate::rank::{Kernel, Rank};
use args::{Args, CommonArgs, KernelName};
use eligibility::Eligibility;
use itertools::Itertools;
use limits::Limits;
use mailboxes::Mailboxes;
use packets::Packets;
use ring::Neighbours;
use std::collections::btree_map::{BTreeMap, Entry};
use tracing::OwnTracer;
use variants::{Algorithm, Family, Variant};

/// Where the counts of steps begin, a cache line after the count of claimed tiles.
const STEPS_OFFSET: u64 = 128;

pub struct Own<'a> {
    rank: &'a Rank<'a>,
    eligibility: Eligibility<'a>,
    kernels: BTreeMap<KernelName, Kernel<CommonArgs>>,
    mailboxes: Vec<Mailboxes>,
    /// The count of claimed tiles, and after it the kernels' counts of steps.
    counts: Address,
    stamps: Address,
    pool: Pool,
    pools: Vec<Address>,
    /// The address of all the pools at once, or 0.
    multicast_pool: Address,
    prepared: Option<(Shape, Variant, KernelName)>,
    tracer: Option<OwnTracer<'a>>,
}

fn kernel_name(variant: &Variant, shape: &Shape) -> KernelName {
    match variant.family.algorithm {
        Algorithm::Packet | Algorithm::Sentinel => packets::kernel(variant, shape),
        Algorithm::Direct | Algorithm::Pull => direct::kernel(variant, shape),
        Algorithm::Staged | Algorithm::Ring => pipeline::kernel(shape),
        Algorithm::Multicast => multicast::kernel(shape),
    }
}

/// The room for the counts of a grid: at most a word for each thread, or for each peer of each block.
fn count_bytes(variant: &Variant) -> u64 {
    STEPS_OFFSET + u64::from(variant.blocks) * (4 * u64::from(variant.threads)).max(8 * MAX_RANKS as u64)
}

/// The pairs of ranks that these algorithms connect, each with its route.
fn connections(choice: &Choice, algorithms: &[Algorithm], ranks: usize) -> Vec<Hop> {
    let mut connections = Vec::new();
    if algorithms.iter().any(|&algorithm| algorithm != Algorithm::Ring) {
        connections.extend((0..ranks).array_combinations().map(|[from, to]| Hop { from, to, route: choice.route }));
    }
    if algorithms.contains(&Algorithm::Ring) {
        connections.extend(choice.ring.iter().flat_map(Ring::hops));
    }
    connections
}

impl<'a> Own<'a> {
    pub fn new(rank: &'a Rank<'a>, sweep: &'a Sweep, choice: &'a Choice) -> Outcome<Self> {
        let limits = Limits::new(rank.devices, choice.blocks);
        let eligibility = Eligibility { choice, memory: sweep.memory, devices: rank.devices, limits };
        let families = |shape: &'a Shape| {
            eligibility.families(shape).unwrap_or_default().into_iter().map(move |family| (family, shape))
        };
        let families = sweep.shapes.iter().flat_map(families).collect_vec();
        let algorithms = families.iter().map(|(family, _)| family.algorithm).collect_vec();
        let by_multicast = algorithms.contains(&Algorithm::Multicast);
        // Multicast needs only the barriers' counters.
        let largest = if by_multicast { 0 } else { sweep.shapes.last().expect("a sweep has a size").size };
        let mailboxes = Mailboxes::connecting(rank, &connections(choice, &algorithms, rank.count()), largest)?;
        let maps_buffers = algorithms.contains(&Algorithm::Direct) || algorithms.contains(&Algorithm::Pull);
        let mut own = Self {
            rank,
            eligibility,
            kernels: BTreeMap::new(),
            mailboxes,
            counts: 0,
            stamps: rank.allocate(8 * u64::from(MAX_BATCH), Purpose::Private)?,
            pool: if by_multicast {
                Pool::Multicast
            } else if maps_buffers {
                Pool::Shared(choice.route)
            } else {
                Pool::Private(sweep.memory)
            },
            pools: Vec::new(),
            multicast_pool: 0,
            prepared: None,
            tracer: sweep.trace.as_ref().map(|file| OwnTracer::new(rank, file, choice.route)).transpose()?,
        };

        // Nothing may be loaded or allocated once kernels wait for each other.
        let mut most_count_bytes = STEPS_OFFSET;
        for (family, shape) in families {
            for variant in own.variants(family, shape) {
                most_count_bytes = most_count_bytes.max(count_bytes(&variant));
                if let Entry::Vacant(place) = own.kernels.entry(kernel_name(&variant, shape)) {
                    let kernel = rank.kernel(&place.key().module, &place.key().name)?;
                    place.insert(kernel);
                }
            }
        }
        own.counts = rank.allocate(most_count_bytes, Purpose::Private)?;
        Ok(own)
    }

    fn mailboxes_on(&self, route: Route) -> &Mailboxes {
        let on_route = |mailboxes: &&Mailboxes| mailboxes.on_host == (route == Route::Host);
        self.mailboxes.iter().find(on_route).expect("made for every connection")
    }

    /// The mailboxes that connect all pairs.
    fn common_mailboxes(&self) -> &Mailboxes {
        self.mailboxes_on(self.eligibility.choice.route)
    }

    fn ring(&self) -> &Ring {
        self.eligibility.choice.ring.as_ref().expect("or the ring is not eligible")
    }

    fn variants(&self, family: Family, shape: &Shape) -> Vec<Variant> {
        let Eligibility { choice, limits, .. } = &self.eligibility;
        match family.algorithm {
            Algorithm::Packet | Algorithm::Sentinel => packets::variants(limits, family, shape),
            Algorithm::Direct | Algorithm::Pull => direct::variants(limits, family, shape),
            Algorithm::Multicast => multicast::variants(limits, family, shape),
            Algorithm::Staged => {
                let mailboxes = self.common_mailboxes();
                let lane_room = mailboxes.bytes / staged::lane_count(mailboxes, shape, family.two_shot);
                pipeline::variants(
                    limits,
                    choice.links,
                    family,
                    routing::longest_lane(shape, family.two_shot),
                    lane_room,
                )
            }
            Algorithm::Ring => {
                let smallest = self.ring().hops().map(|hop| self.mailboxes_on(hop.route).bytes).min().unwrap_or(0);
                let longest = routing::longest_lane(shape, shape.op == Op::Allreduce);
                pipeline::variants(limits, choice.links, family, longest, smallest / ring::lane_count(shape))
            }
        }
    }

    /// The launches of one operation, which may be shorter than the prepared size.
    fn launches(&self, batch: &Batch, operation: u32) -> Vec<Args> {
        let (prepared, variant, _) = self.prepared.as_ref().expect("prepared");
        let shape = &batch.shape;
        let me = self.rank.index();
        let buffers = |rank: usize| Buffers::of(batch, operation, rank, self.pools[rank]);
        let lane_bytes = pipeline::lane_bytes(variant);
        match variant.family.algorithm {
            Algorithm::Packet | Algorithm::Sentinel => {
                let packets = Packets::new(self.common_mailboxes(), variant, prepared);
                packets.launches(shape, me, buffers(me), self.counts)
            }
            Algorithm::Direct | Algorithm::Pull => {
                let all = (0..shape.ranks).map(buffers).collect_vec();
                vec![direct::launch(self.common_mailboxes(), variant, shape, me, &all, self.counts)]
            }
            Algorithm::Multicast => {
                let all = Buffers::of(batch, operation, me, self.multicast_pool);
                vec![multicast::launch(self.common_mailboxes(), shape, me, buffers(me), all)]
            }
            Algorithm::Staged => {
                let two_shot = variant.family.two_shot;
                let schedule = staged::schedule(self.common_mailboxes(), lane_bytes, shape, me, buffers(me), two_shot);
                vec![pipeline::launch(variant, shape, schedule)]
            }
            Algorithm::Ring => {
                let ring = self.ring();
                let incoming = self.mailboxes_on(ring.route_from(ring.before(me, 1)));
                let neighbours = Neighbours { ring, incoming, outgoing: self.mailboxes_on(ring.route_from(me)) };
                vec![pipeline::launch(variant, shape, ring::schedule(&neighbours, lane_bytes, shape, me, buffers(me)))]
            }
        }
    }

    /// The first launch writes the clock to `stamp`, unless that is 0.
    fn launch(&self, launches: Vec<Args>, mut stamp: Address, mut dependent_launch: bool) -> Outcome {
        let (_, _, kernel) = self.prepared.as_ref().expect("prepared");
        for args in launches {
            self.launch_one(&self.kernels[kernel], args, std::mem::take(&mut stamp), dependent_launch)?;
            dependent_launch = true;
        }
        Ok(())
    }

    fn launch_one(
        &self,
        kernel: &Kernel<CommonArgs>,
        Args(rest): Args,
        stamp: Address,
        dependent_launch: bool,
    ) -> Outcome {
        let (_, variant, _) = self.prepared.as_ref().expect("prepared");
        let rank = self.rank;
        let common = CommonArgs {
            watchdog: rank.watchdog(),
            steps: self.counts + STEPS_OFFSET,
            stamp,
            ranks: rank.count() as u32,
            next_launch_fits: self.eligibility.limits.next_launch_fits(variant).into(),
        };
        let grid = Grid { dependent_launch, ..rank.grid(variant.blocks, variant.threads) };
        kernel.launch_with(&*rank.stream, grid, &common, &rest)
    }
}

impl Collective for Own<'_> {
    fn room(&self) -> Outcome<u64> {
        self.pool.room(self.rank)
    }

    fn allocate(&mut self, bytes: u64) -> Outcome<Address> {
        self.pools = self.pool.allocate(self.rank, bytes)?;
        let own = self.pools[self.rank.index()];
        if let Pool::Multicast = self.pool {
            self.multicast_pool = self.rank.multicast(Some(own))?;
        }
        Ok(own)
    }

    fn refusal(&self, shape: &Shape) -> Option<Fault> {
        self.eligibility.families(shape).err()
    }

    fn grid_counts(&self, shape: &Shape) -> Vec<usize> {
        let families = self.eligibility.families(shape).unwrap_or_default();
        families.into_iter().map(|family| self.variants(family, shape).len()).collect()
    }

    /// Each variant starts from zero, since its grid and its use of the mailboxes are its own.
    fn prepare(&mut self, shape: &Shape, candidate: Candidate) -> Outcome<Prepared> {
        let rank = self.rank;
        let family = self.eligibility.families(shape)?[candidate.family];
        let algorithm = family.algorithm;
        let variant = self.variants(family, shape)[candidate.grid];
        let (used_bytes, empty) = match algorithm {
            Algorithm::Packet | Algorithm::Sentinel => {
                Packets::new(self.common_mailboxes(), &variant, shape).empty_mailbox()
            }
            _ => (0, 0),
        };
        for mailboxes in &self.mailboxes {
            let is_common = mailboxes.on_host == (self.eligibility.choice.route == Route::Host);
            mailboxes.reset(rank, variant.blocks, if is_common { used_bytes } else { 0 }, empty)?;
        }
        rank.set(self.counts, count_bytes(&variant), 0)?;
        rank.finish()?;
        rank.group.barrier()?;
        rank.set_algorithm(algorithm.to_string());
        self.prepared = Some((*shape, variant, kernel_name(&variant, shape)));
        log::debug!("prepared {variant:?}");
        let details = Details {
            algorithm: Some(algorithm.to_string()),
            two_shot: (Family::of(algorithm, shape).len() > 1).then_some(family.two_shot),
            blocks: Some(variant.blocks),
            threads: Some(variant.threads),
            hops: (algorithm == Algorithm::Ring).then(|| self.ring().hops().collect()),
            ..Details::default()
        };
        Ok(Prepared {
            details,
            rounds_partial_sums: matches!(algorithm, Algorithm::Ring | Algorithm::Multicast),
            stamps: Some(self.stamps),
        })
    }

    fn enqueue(&self, batch: &Batch, operation: u32) -> Outcome {
        if let Some(recorded) = self.enqueue_recorded(batch, operation) {
            return recorded;
        }
        // The first operation must not begin before its batch is timed.
        self.launch(self.launches(batch, operation), self.stamps + 8 * u64::from(operation), operation > 0)
    }

    fn begin_trace(&mut self, shape: &Shape) -> Outcome<Tracing> {
        self.begin_recording(shape)
    }

    fn end_trace(&mut self, shape: &Shape) -> Outcome {
        self.end_recording(shape)
    }

    /// An operation of no bytes, in which every rank still signals its peers.
    fn wake_links(&self, shape: &Shape) -> Outcome {
        self.launch(self.launches(&Batch { shape: Shape { size: 0, ..*shape }, operations: 1 }, 0), 0, false)
    }
}
