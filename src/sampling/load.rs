//! Copies that keep a pair's link full, in both directions, while its latency is measured.
//!
//! Data goes to and fro between two sides, and each copy sends on what the one before it delivered. An error in any
//! copy is therefore still there when the data is next compared, and no memory is needed to keep every copy.

use super::stop::WAVE;
use crate::backend::{Address, Purpose, Stream, Timer};
use crate::error::{Fault, Outcome};
use crate::model::Route;
use crate::rank::{Blame, Count, Handoff, Pattern, Rank};
use crate::units::{KIB, MIB};
use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Long enough that the wait for the other side between two copies is a few percent of the time, on NVLink too.
const COPY_BYTES: u64 = 256 * MIB;
/// The same for PCIe, where the memory must also be pinned.
const HOST_COPY_BYTES: u64 = 128 * MIB;
/// The first copy, which tells how fast the link is.
const PROBE_BYTES: u64 = MIB;
/// On a slow link the copies shrink to this share of the timeout, since each side waits for the other's.
const TIMEOUT_PER_COPY: f64 = 10.0;
/// More would fill a driver's queue, and hold up the kernels that are to run beside them.
const MOST_COPIES: u64 = 256;
/// A load that lasts this many times as long as its samples only wastes time, and is halved.
const MOST_OVERRUN: u32 = 4;
/// Of the samples, from one wave to the next.
const MOST_GROWTH: u64 = 8;
/// The data lies at another offset in each step, so that what a lost copy leaves behind is wrong.
const SHIFTS: u64 = 7;
const SHIFT_BYTES: u64 = 4 * KIB;
const CACHE_LINE: u64 = 128;

/// Two buffers, which take turns to be sent and to be received into, and the count of the copies that have left.
#[derive(Clone, Copy)]
struct Side {
    memory: Address,
    counter: Address,
    /// The rank that copies from it.
    rank: usize,
}

/// A stream that copies from one side to the other.
struct Lane {
    stream: Rc<dyn Stream>,
    side: usize,
}

pub struct Load {
    handoff: Handoff,
    sides: [Side; 2],
    lanes: Vec<Lane>,
    /// The distance between a side's two buffers.
    buffer_bytes: u64,
    /// Of each copy.
    bytes: u64,
    /// How many copies each side has made.
    steps: Cell<u64>,
    /// How many it makes for the next wave of samples.
    copies: Cell<u64>,
    most_samples: Cell<u64>,
}

impl Load {
    /// Each GPU writes to its peer, or on the host route to and from host memory.
    pub fn new(rank: &Rank, route: Route) -> Outcome<Self> {
        let handoff = Handoff::load(rank)?;
        let room = rank.room(Purpose::Private)?.min(rank.room(Purpose::Host)?);
        let longest = if route == Route::Host { HOST_COPY_BYTES } else { COPY_BYTES };
        let most_bytes = 1 << (room / 4).clamp(PROBE_BYTES, longest).ilog2();
        let buffer_bytes = most_bytes + SHIFTS * SHIFT_BYTES;
        let side_bytes = 2 * buffer_bytes;
        let me = rank.index();
        let counters = rank.share(2 * CACHE_LINE, rank.control_route())?;
        let (sides, own) = if route != Route::Host {
            let memory = rank.share(side_bytes, route)?;
            ([0, 1].map(|rank| Side { memory: memory[rank], counter: counters[rank], rank }), vec![me])
        } else if rank.devices[me].is_gpu() {
            let memory = [rank.allocate(side_bytes, Purpose::Private)?, rank.allocate(side_bytes, Purpose::Host)?];
            let side = |side| Side { memory: memory[side], counter: counters[me] + side as u64 * CACHE_LINE, rank: me };
            ([0, 1].map(side), vec![0, 1])
        } else {
            ([Side { memory: 0, counter: 0, rank: me }; 2], Vec::new())
        };
        let lanes = own.into_iter().map(|side| Ok(Lane { stream: rank.another_stream()?, side }));
        let lanes = lanes.collect::<Outcome<_>>()?;
        let mut load = Self {
            handoff,
            sides,
            lanes,
            buffer_bytes,
            bytes: PROBE_BYTES,
            steps: Cell::new(0),
            copies: Cell::new(1),
            most_samples: Cell::new(1),
        };
        let longest_copy_ns = rank.group.timeout().as_nanos() as f64 / TIMEOUT_PER_COPY;
        let bytes_in_time = (PROBE_BYTES as f64 * longest_copy_ns / load.probe_ns(rank)?) as u64;
        load.bytes = 1 << bytes_in_time.clamp(PROBE_BYTES, most_bytes).ilog2();
        load.fill(rank)?;
        Ok(load)
    }

    /// Gives each side its data for the first step.
    fn fill(&self, rank: &Rank) -> Outcome {
        for lane in &self.lanes {
            rank.fill(self.data(lane.side, 0), &self.pattern(lane.side, 0))?;
            rank.poison(self.data(lane.side, 1), self.bytes)?;
        }
        rank.finish()?;
        rank.group.barrier()
    }

    /// How long the slowest lane of any rank takes for one copy.
    fn probe_ns(&self, rank: &Rank) -> Outcome<f64> {
        self.fill(rank)?;
        let mut spans = Vec::new();
        for lane in &self.lanes {
            let start = lane.stream.record(Timer(0))?;
            self.queue_copy(lane, 0)?;
            spans.push((start, lane.stream.record(Timer(1))?));
        }
        rank.sync_and_check(Blame::Stall)?;
        self.verify(rank, 1)?;
        let times = spans.iter().map(|(start, end)| rank.stream.elapsed_ns(start, end)).collect::<Outcome<Vec<_>>>()?;
        Ok(rank.group.all_gather(&times)?.into_iter().flatten().fold(1.0, f64::max))
    }

    fn queue_copy(&self, Lane { stream, side }: &Lane, steps: u64) -> Outcome {
        stream.copy(self.data(1 - side, steps + 1), self.data(*side, steps), self.bytes)
    }

    /// Where a side has its data after that many steps.
    fn data(&self, side: usize, steps: u64) -> Address {
        self.sides[side].memory + steps % 2 * self.buffer_bytes + steps % SHIFTS * SHIFT_BYTES
    }

    /// What that data is: the two sides swap theirs at each step.
    fn pattern(&self, side: usize, steps: u64) -> Pattern {
        Pattern::words(self.bytes, (side + steps as usize) % 2, 1)
    }

    fn queue_step(&self, rank: &Rank) -> Outcome {
        let done = self.steps.replace(self.steps.get() + 1);
        let count = |side: usize| Count { at: self.sides[side].counter, value: done + 1 };
        self.lanes.iter().try_for_each(|lane| self.queue_copy(lane, done))?;
        // Only after both copies: a copy must never be queued behind the wait for it.
        for Lane { stream, side } in &self.lanes {
            self.handoff.queue(rank, &**stream, count(*side), count(1 - side), self.sides[1 - side].rank)?;
        }
        Ok(())
    }

    /// How many samples the next wave may have.
    pub fn most_samples(&self) -> u64 {
        self.most_samples.get()
    }

    /// Takes the `samples` that `queue` queues under load. False if the load ended first; the next will then last
    /// longer, or have fewer samples to cover.
    pub fn covers(&self, rank: &Rank, samples: u64, queue: impl FnOnce() -> Outcome) -> Outcome<bool> {
        let copies = self.copies.get();
        let began = Instant::now();
        (0..copies).try_for_each(|_| self.queue_step(rank))?;
        rank.group.barrier()?;
        queue()?;
        rank.sync_main_stream()?;
        rank.group.barrier()?;
        let ended_here = self.lanes.iter().any(|lane| lane.stream.finishes_within(Duration::ZERO) != Ok(false));
        let ended = rank.group.all_gather(&ended_here)?.contains(&true);
        let sampled = began.elapsed();
        rank.sync_and_check(Blame::Data)?;
        let (sampled, loaded) = rank.group.broadcast(0, (sampled, began.elapsed()))?;
        self.verify(rank, self.steps.get())?;
        match (ended, copies, samples) {
            (true, MOST_COPIES, 1) => {
                return Err(Fault::unsupported("the copies that load the link do not last as long as one sample"));
            }
            (true, MOST_COPIES, _) => self.most_samples.set(samples / 2),
            (true, ..) => self.copies.set(2 * copies),
            (false, ..) => {
                if loaded > MOST_OVERRUN * sampled {
                    self.copies.set(copies.div_ceil(2));
                }
                let fitting = (samples as f64 * WAVE.div_duration_f64(sampled)) as u64;
                self.most_samples.set(fitting.clamp(1, MOST_GROWTH * samples));
            }
        }
        Ok(!ended)
    }

    fn verify(&self, rank: &Rank, steps: u64) -> Outcome {
        for lane in &self.lanes {
            rank.verify(self.data(lane.side, steps), &self.pattern(lane.side, steps))?;
        }
        rank.sync_and_check(Blame::Stall)
    }
}
