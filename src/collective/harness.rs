//! Timing and verifying one size. Each pass is: poison, fill, gate, time a batch, verify.

use super::shape::{Batch, Shape};
use super::{Collective, Sweep, Tracing};
use crate::backend::{Address, Timer};
use crate::error::{Fault, Outcome};
use crate::model::{CaseKey, Launch, Row, Samples};
use crate::rank::{Blame, KernelReport, Rank, Values};
use crate::sampling::per_rank::{Log, Pass};
use crate::sampling::stop::{StopRule, slowest_transfer};
use crate::units::{self, GIB, MIB};
use std::time::{Duration, Instant};

const RULE: StopRule = StopRule { floor: 5, target: 100, time_budget: Duration::from_millis(120) };
const LARGEST_DEFAULT_BATCH: u64 = 100;
/// On a slow link a batch shrinks to about this long.
const LONGEST_BATCH: Duration = Duration::from_millis(5);
/// The last operation is the one on the timeline; those before it bring the ranks into step.
const TRACED_BATCH: u32 = 4;

pub struct Harness<'a> {
    rank: &'a Rank<'a>,
    sweep: &'a Sweep,
    collective: &'a mut dyn Collective,
    pool: Address,
    pool_bytes: u64,
    room: u64,
    arrivals: Option<Address>,
    /// Numbers the gates, and seeds each pass's data.
    passes: u64,
    seen: KernelReport,
    log: Log,
}

/// Enough to leave the cache far behind.
fn wanted_footprint(rank: &Rank) -> u64 {
    let largest_cache = rank.devices.iter().map(|device| device.abilities.cache_bytes).max().unwrap_or(0);
    (16 * largest_cache).clamp(32 * MIB, GIB)
}

/// How many operations a batch holds, given the memory for it.
fn operations(rank: &Rank, sweep: &Sweep, shape: &Shape, room: u64) -> u64 {
    let by_default = (wanted_footprint(rank) / shape.footprint()).clamp(1, LARGEST_DEFAULT_BATCH);
    sweep.batch.map_or(by_default, u64::from).min(room / shape.footprint())
}

impl<'a> Harness<'a> {
    pub fn new(rank: &'a Rank<'a>, sweep: &'a Sweep, collective: &'a mut dyn Collective) -> Outcome<Self> {
        let arrivals = (!sweep.spans_nodes).then(|| rank.arrivals()).transpose()?;
        let room = collective.room()?;
        let runnable = sweep.shapes.iter().filter(|shape| collective.refusal(shape).is_none());
        let pool_bytes =
            runnable.map(|shape| shape.footprint() * operations(rank, sweep, shape, room)).max().unwrap_or(0);
        rank.extend_timeout(slowest_transfer(pool_bytes))?;
        let pool = if pool_bytes > 0 { collective.allocate(pool_bytes)? } else { 0 };
        rank.group.barrier()?;
        let log = Log::open(sweep.per_rank.as_deref(), rank.index())?;
        Ok(Self {
            rank,
            sweep,
            collective,
            pool,
            pool_bytes,
            room,
            arrivals,
            passes: 0,
            seen: KernelReport::default(),
            log,
        })
    }

    pub fn measure(&mut self, shape: &Shape, key: CaseKey) -> Outcome<Row> {
        let rank = self.rank;
        if let Some(refusal) = self.collective.refusal(shape) {
            return Ok(Row::failed(key, refusal));
        }
        let fitting = operations(rank, self.sweep, shape, self.pool_bytes);
        if fitting == 0 {
            let needed = units::size(shape.footprint());
            let room = units::size(self.room);
            return Ok(Row::failed(key, Fault::no_room(format!("needs {needed} on each rank, and {room} is free"))));
        }
        let attempt = format!("run {} of {}", shape.op, units::size(shape.size));
        rank.step(&attempt);
        let prepared = self.collective.prepare(shape)?;
        let one_takes = self.try_one(shape, &attempt)?;

        let by_time = LONGEST_BATCH.div_duration_f64(one_takes) as u64;
        let operations = if self.sweep.batch.is_some() { fitting } else { fitting.min(by_time.max(1)) };
        let batch = Batch { shape: *shape, operations: operations as u32 };
        rank.extend_timeout(
            slowest_transfer(batch.footprint() * rank.count() as u64).max(one_takes * 4 * batch.operations),
        )?;
        self.capture(&batch)?;
        for _ in 0..self.sweep.warm_up {
            self.pass(&batch, self.sweep.launch)?;
            rank.sync_and_check(Blame::Stall)?;
        }

        let mut row = self.sample(&batch, key)?;
        row.details.algorithm = Some(prepared.algorithm);
        row.details.blocks = prepared.blocks;
        row.details.footprint_bytes = Some(batch.footprint());
        match self.collective.begin_trace(shape)? {
            Tracing::Unwanted => {}
            Tracing::Begun => self.trace(&Batch { operations: batch.operations.min(TRACED_BATCH), ..batch })?,
            Tracing::Refused(why) => row.details.note = Some(why),
        }
        Ok(row)
    }

    fn capture(&self, batch: &Batch) -> Outcome {
        if self.sweep.launch == Launch::Graph {
            self.rank.stream.capture(&mut || self.enqueue_each(batch))?;
            self.rank.finish()?;
            self.rank.group.barrier()?;
        }
        Ok(())
    }

    /// One more pass, verified like the others but not a sample.
    fn trace(&mut self, batch: &Batch) -> Outcome {
        self.capture(batch)?;
        self.pass(batch, self.sweep.launch)?;
        self.rank.sync_and_check(Blame::Stall)?;
        self.collective.end_trace(&batch.shape)
    }

    /// Shows that the path works, and gives the time of one operation.
    fn try_one(&mut self, shape: &Shape, attempt: &str) -> Outcome<Duration> {
        let rank = self.rank;
        let one = Batch { shape: *shape, operations: 1 };
        let work = slowest_transfer(one.footprint() * rank.count() as u64);
        rank.extend_timeout(work)?;
        let is_first = self.passes == 0;
        let starts_slowly = self.collective.starts_slowly();
        let mut untimed = || {
            let seed = self.fill(&one)?;
            self.collective.enqueue(&one, 0)?;
            self.verify(&one, seed)
        };
        if starts_slowly {
            rank.slow_step(attempt, || untimed().and_then(|()| rank.sync_and_check(Blame::Stall)))?;
        } else if is_first {
            rank.probe(work, Blame::Stall, untimed)?;
        }
        let pass = self.pass(&one, Launch::Stream)?;
        rank.sync_and_check(Blame::Stall)?;
        let fastest = rank.group.all_gather(&pass.device_ns)?.into_iter().fold(f64::MAX, f64::min);
        Ok(Duration::from_nanos(fastest as u64))
    }

    fn enqueue_each(&self, batch: &Batch) -> Outcome {
        (0..batch.operations).try_for_each(|operation| self.collective.enqueue(batch, operation))
    }

    fn values(&self, shape: &Shape) -> Values {
        let addends = if shape.op.reduces() { shape.ranks } else { 1 };
        Values::for_sums(shape.dtype, addends, self.collective.rounds_partial_sums())
    }

    /// Gives the seed of the fresh data.
    fn fill(&mut self, batch: &Batch) -> Outcome<u32> {
        self.passes += 1;
        let seed = self.passes as u32;
        batch.fill(self.rank, self.pool, self.values(&batch.shape), seed).map(|()| seed)
    }

    fn verify(&self, batch: &Batch, seed: u32) -> Outcome {
        batch.verify(self.rank, self.pool, self.values(&batch.shape), seed)
    }

    fn pass(&mut self, batch: &Batch, launch: Launch) -> Outcome<Pass> {
        let rank = self.rank;
        let seed = self.fill(batch)?;
        rank.gate(&*rank.stream, self.arrivals, self.passes)?;
        if self.arrivals.is_none() {
            self.collective.barrier_across_nodes()?;
        }
        let start = rank.stream.record(Timer(0))?;
        let began = Instant::now();
        if launch == Launch::Graph { rank.stream.replay() } else { self.enqueue_each(batch) }?;
        let enqueue = began.elapsed();
        let finished_on_return = rank.stream.finishes_within(Duration::ZERO)?;
        let end = rank.stream.record(Timer(1))?;
        self.verify(batch, seed)?;
        rank.open_gate(self.passes);

        let before = std::mem::replace(&mut self.seen, rank.inspect()?);
        let operations = f64::from(batch.operations);
        Ok(Pass {
            enqueue_ns: enqueue.as_nanos() as f64 / operations,
            device_ns: rank.stream.elapsed_ns(&start, &end)? / operations,
            finished_on_return,
            right: self.seen == before,
        })
    }

    /// A sample is the time of the slowest rank.
    fn sample(&mut self, batch: &Batch, key: CaseKey) -> Outcome<Row> {
        let rank = self.rank;
        let mut slowest = Samples::default();
        let mut device = Samples::default();
        let mut enqueue = Samples::default();
        RULE.or_exactly(self.sweep.samples).run(rank, |wave| {
            let mut times = Vec::new();
            while times.len() < wave as usize && self.seen.awaited.is_none() {
                let pass = self.pass(batch, self.sweep.launch)?;
                self.log.write(&key, batch.operations, device.count(), &pass)?;
                device.record(pass.device_ns);
                enqueue.record(pass.enqueue_ns);
                times.push(pass.device_ns);
            }
            rank.sync_and_check(Blame::Stall)?;
            let all = rank.group.all_gather(&times)?;
            (0..times.len()).for_each(|pass| slowest.record(all.iter().map(|times| times[pass]).fold(0.0, f64::max)));
            Ok(wave)
        })?;

        let medians = rank.group.all_gather(&(device.quantile_ns(0.5), enqueue.quantile_ns(0.5)))?;
        let by_time = |a: &usize, b: &usize| medians[*a].0.total_cmp(&medians[*b].0);
        let first = (0..rank.count()).min_by(by_time).unwrap_or(0);
        let last = (0..rank.count()).max_by(by_time).unwrap_or(0);
        let mut row = Row::timed(key, &slowest, batch.operations.into());
        row.details.enqueue_ns = Some(medians.iter().map(|median| median.1).fold(0.0, f64::max));
        row.details.slowest_rank = Some(last);
        row.details.slowest_lag_ns = Some(medians[last].0 - medians[first].0);
        let outputs = slowest.count() * u64::from(batch.operations) * rank.count() as u64;
        row.details.bytes_verified = Some(outputs * batch.shape.output_bytes());
        Ok(row)
    }
}
