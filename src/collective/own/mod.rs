//! Collectives by our own kernels.

mod args;
mod tuning;

pub use args::MAX_RANKS;
pub use tuning::{Choice, Links, MAX_BLOCKS};

use super::pool::Pool;
use super::routing::{self, Buffers, Exchange};
use super::shape::{Batch, Shape, VECTOR_BYTES};
use super::{Collective, Prepared, Sweep};
use crate::backend::{Address, Grid, Purpose};
use crate::error::{Fault, Outcome};
use crate::model::{Memory, Route};
use crate::rank::{Kernel, Rank};
use crate::units::{KIB, MIB};
use args::{COUNTER_ROW_BYTES, DirectArgs, ExchangeArgs, Lane, StagedArgs, Team, padded};
use tuning::{Algorithm, Tuning};

const COUNTER_BYTES: u64 = COUNTER_ROW_BYTES * MAX_BLOCKS as u64;
/// A count of steps for each block, and then the count of claimed tiles.
const STEP_BYTES: u64 = 8 * (MAX_BLOCKS as u64 + 1);
const LARGEST_HALF: u64 = 4 * MIB;
const SMALLEST_HALF: u64 = 16 * KIB;
/// For all ranks together: half of the /dev/shm that Docker gives by default.
const HOST_MAILBOXES: u64 = 32 * MIB;

struct Kernels {
    packet: Kernel<ExchangeArgs>,
    staged: Kernel<StagedArgs>,
    direct: Kernel<DirectArgs>,
}

impl Kernels {
    fn load(rank: &Rank, module: &str, suffix: &str) -> Outcome<Self> {
        Ok(Self {
            packet: rank.kernel(module, &format!("packet_{suffix}"))?,
            staged: rank.kernel(module, &format!("staged_{suffix}"))?,
            direct: rank.kernel(module, &format!("direct_{suffix}"))?,
        })
    }
}

pub struct Own<'a> {
    rank: &'a Rank<'a>,
    choice: Choice,
    memory: Memory,
    reducing: Option<Kernels>,
    moving: Option<Kernels>,
    /// Every rank's counters, and after them its mailbox for each rank.
    shared: Vec<Address>,
    half_bytes: u64,
    steps: Address,
    pool: Pool,
    pools: Vec<Address>,
    tuning: Option<Tuning>,
}

/// As much as the largest size can use, within what the route can spare.
fn mailbox_half_bytes(rank: &Rank, route: Route, largest: u64) -> Outcome<u64> {
    let ranks = rank.count() as u64;
    let room = match route {
        Route::Host => (rank.shared_host_room()? / 2).min(HOST_MAILBOXES / ranks),
        Route::Peer | Route::Local => rank.room(Purpose::Shared)? / 8,
    };
    let half = (room / (2 * ranks)).min(largest.next_power_of_two() * 2).clamp(SMALLEST_HALF, LARGEST_HALF);
    Ok(1 << half.ilog2())
}

impl<'a> Own<'a> {
    pub fn new(rank: &'a Rank<'a>, sweep: &Sweep, choice: Choice) -> Outcome<Self> {
        let tunings: Vec<_> =
            sweep.shapes.iter().flat_map(|shape| choice.tune(shape, sweep.memory, rank.devices)).collect();
        let largest = sweep.shapes.last().expect("a sweep has a size");
        let reduces = largest.op.reduces();
        let module = format!("reduce_{}", largest.dtype);
        let moves = !reduces || tunings.iter().any(|tuning| tuning.two_steps);
        let is_direct = tunings.iter().any(|tuning| tuning.algorithm == Algorithm::Direct);
        let half_bytes = mailbox_half_bytes(rank, choice.route, largest.size)?;
        Ok(Self {
            reducing: reduces.then(|| Kernels::load(rank, &module, &module)).transpose()?,
            moving: moves.then(|| Kernels::load(rank, "move", "move_bytes")).transpose()?,
            shared: rank.share(COUNTER_BYTES + 2 * half_bytes * rank.count() as u64, choice.route)?,
            half_bytes,
            steps: rank.allocate(STEP_BYTES, Purpose::Private)?,
            pool: if is_direct { Pool::Shared(choice.route) } else { Pool::Private(sweep.memory) },
            pools: Vec::new(),
            tuning: None,
            memory: sweep.memory,
            choice,
            rank,
        })
    }

    fn kernels(&self, reduces: bool) -> &Kernels {
        if reduces { &self.reducing } else { &self.moving }.as_ref().expect("loaded for every size")
    }

    fn team(&self) -> Team {
        let rank = self.rank;
        Team { watch: rank.watch(), steps: self.steps, rank: rank.index() as u32, ranks: rank.count() as u32 }
    }

    fn mailbox(&self, owner: usize, sender: usize) -> Address {
        self.shared[owner] + COUNTER_BYTES + 2 * self.half_bytes * sender as u64
    }

    /// The part of `exchange` that is `most` bytes from `offset` in each lane.
    fn exchange_args(&self, shape: &Shape, exchange: &Exchange, offset: u64, most: u64) -> ExchangeArgs {
        let me = self.rank.index();
        let lanes = exchange.lanes.iter().enumerate().map(|(peer, (send, receive))| {
            let send = send.window(offset, most);
            let receive = receive.window(offset, most);
            Lane {
                send: send.at,
                outbox: self.mailbox(peer, me),
                send_bytes: send.bytes,
                receive: receive.at,
                inbox: if peer == me { send.at } else { self.mailbox(me, peer) },
                receive_bytes: receive.bytes,
            }
        });
        ExchangeArgs {
            team: self.team(),
            longest: most.min(exchange.longest - offset),
            half_bytes: self.half_bytes as u32,
            reduce: shape.reduce as u32,
            lanes: padded(lanes),
        }
    }

    fn send_packets(&self, shape: &Shape, exchange: &Exchange, grid: Grid) -> Outcome {
        let kernel = &self.kernels(exchange.reduces).packet;
        let capacity = self.half_bytes / 2;
        (0..exchange.longest).step_by(capacity as usize).try_for_each(|offset| {
            kernel.launch(&*self.rank.stream, grid, &self.exchange_args(shape, exchange, offset, capacity))
        })
    }

    fn stage(&self, shape: &Shape, exchange: &Exchange, grid: Grid) -> Outcome {
        let blocks = u64::from(grid.blocks);
        let capacity = 1 << (self.half_bytes / blocks).ilog2();
        let args = StagedArgs {
            exchange: self.exchange_args(shape, exchange, 0, exchange.longest),
            chunk_bytes: exchange.longest.div_ceil(blocks).next_multiple_of(8 * VECTOR_BYTES).min(capacity),
            counters: padded(self.shared.iter().copied()),
        };
        self.kernels(exchange.reduces).staged.launch(&*self.rank.stream, grid, &args)
    }

    fn go_direct(&self, shape: &Shape, all: &[Buffers], grid: Grid) -> Outcome {
        let transfer = routing::transfer(shape, self.rank.index(), all);
        let args = DirectArgs {
            team: self.team(),
            bytes: transfer.bytes,
            source_count: transfer.sources.len() as u32,
            target_count: transfer.targets.len() as u32,
            reduce: shape.reduce as u32,
            tile_bytes: tuning::tile_bytes(shape) as u32,
            claims: self.steps + STEP_BYTES - 8,
            counters: padded(self.shared.iter().copied()),
            sources: padded(transfer.sources),
            targets: padded(transfer.targets),
        };
        self.kernels(shape.op.reduces()).direct.launch(&*self.rank.stream, grid, &args)
    }
}

impl Collective for Own<'_> {
    fn room(&self) -> Outcome<u64> {
        self.pool.room(self.rank)
    }

    fn allocate(&mut self, bytes: u64) -> Outcome<Address> {
        self.pools = self.pool.allocate(self.rank, bytes)?;
        Ok(self.pools[self.rank.index()])
    }

    fn refusal(&self, shape: &Shape) -> Option<Fault> {
        self.choice.tune(shape, self.memory, self.rank.devices).err()
    }

    /// Each size starts from zero, since its grid and its use of the mailboxes are its own.
    fn prepare(&mut self, shape: &Shape) -> Outcome<Prepared> {
        let rank = self.rank;
        let tuning = self.choice.tune(shape, self.memory, self.rank.devices)?;
        self.tuning = Some(tuning);
        let mailboxes =
            if tuning.algorithm == Algorithm::Packet { 2 * self.half_bytes * rank.count() as u64 } else { 0 };
        rank.set(self.shared[rank.index()], COUNTER_BYTES + mailboxes, 0)?;
        rank.set(self.steps, STEP_BYTES, 0)?;
        rank.finish()?;
        rank.group.barrier()?;
        Ok(Prepared { algorithm: tuning.algorithm.to_string(), blocks: Some(tuning.blocks) })
    }

    fn enqueue(&self, batch: &Batch, operation: u32) -> Outcome {
        let shape = &batch.shape;
        let me = self.rank.index();
        let tuning = self.tuning.expect("prepared");
        // The first operation must not begin before its batch is timed.
        let dependent_launch = tuning.dependent_launch && operation > 0;
        let grid = Grid { dependent_launch, ..self.rank.grid(tuning.blocks, tuning.threads) };
        let buffers = |rank: usize| Buffers::of(batch, operation, rank, self.pools[rank]);
        if tuning.algorithm == Algorithm::Direct {
            return self.go_direct(shape, &(0..shape.ranks).map(buffers).collect::<Vec<_>>(), grid);
        }
        let run = if tuning.algorithm == Algorithm::Packet { Self::send_packets } else { Self::stage };
        let exchanges = routing::exchanges(shape, me, buffers(me), tuning.two_steps);
        exchanges.iter().try_for_each(|exchange| run(self, shape, exchange, grid))
    }

    fn rounds_partial_sums(&self) -> bool {
        false
    }
}
