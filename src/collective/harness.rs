//! Measuring one size: how long a batch is, which candidate runs it, and its samples.

use super::passes::Passes;
use super::shape::{Batch, Shape};
use super::singles::Singles;
use super::{Candidate, Collective, Sweep, Tracing, selection};
use crate::backend::DeviceInfo;
use crate::error::{Fault, Outcome};
use crate::model::{CaseKey, Row, Samples};
use crate::rank::{Blame, Rank};
use crate::sampling::deadline::{Pace, allowance};
use crate::sampling::per_rank::Log;
use crate::sampling::stop::{StopRule, slowest_transfer};
use crate::units::{self, GIB, MIB};
use std::time::Duration;

const RULE: StopRule = StopRule { floor: 5, target: 100, time_budget: Duration::from_millis(120) };
const LARGEST_DEFAULT_BATCH: u64 = 100;
const FOOTPRINT_FOR_UNKNOWN_CACHE: u64 = 32 * MIB;
/// On a slow link a batch shrinks to about this long.
const LONGEST_BATCH: Duration = Duration::from_millis(5);
/// How far a size may be from the last one that was timed, and how large one may be that has none before it.
const LARGEST_LEAP: u64 = 64;
const LARGEST_FIRST_SIZE: u64 = MIB;
/// The last operation is the one on the timeline; those before it bring the ranks into step.
const TRACED_BATCH: u32 = 4;

pub struct Harness<'a> {
    rank: &'a Rank<'a>,
    sweep: &'a Sweep,
    passes: Passes<'a>,
    pool_bytes: u64,
    room: u64,
    log: Log,
}

/// Enough to leave the cache far behind.
fn wanted_footprint(rank: &Rank) -> u64 {
    let past_cache = |device: &DeviceInfo| match device.abilities.cache_bytes {
        0 => FOOTPRINT_FOR_UNKNOWN_CACHE,
        cache => (16 * cache).min(GIB),
    };
    rank.devices.iter().map(past_cache).max().unwrap_or(0)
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
        let passes = Passes::new(rank, collective, sweep.launch, pool, arrivals);
        Ok(Self { rank, sweep, passes, pool_bytes, room, log })
    }

    pub fn measure(&mut self, shape: &Shape, key: CaseKey) -> Outcome<Row> {
        let rank = self.rank;
        if let Some(refusal) = self.passes.collective.refusal(shape) {
            return Ok(Row::failed(key, refusal));
        }
        let fitting = operations(rank, self.sweep, shape, self.pool_bytes);
        if fitting == 0 {
            let needed = units::size(shape.footprint());
            let room = units::size(self.room);
            return Ok(Row::failed(key, Fault::no_room(format!("needs {needed} on each rank, and {room} is free"))));
        }
        let pace = self.time_one(shape)?;
        let by_time = LONGEST_BATCH.div_duration_f64(pace.on_device) as u64;
        let operations = if self.sweep.batch.is_some() { fitting } else { fitting.min(by_time.max(1)) };
        let batch = Batch { shape: *shape, operations: self.passes.collective.largest_batch().min(operations as u32) };
        rank.extend_timeout(allowance(Some(pace), batch.footprint(), rank.count()))?;
        let candidates = selection::prepare_fastest(&mut self.passes, &batch)?;
        self.passes.capture(&batch)?;
        (0..self.sweep.warm_up).try_for_each(|_| self.run_untimed(&batch))?;

        let mut row = self.sample(&batch, key)?;
        row.details.candidates = candidates;
        row.details.footprint_bytes = Some(batch.footprint());
        match self.passes.collective.begin_trace(shape)? {
            Tracing::Unwanted => {}
            Tracing::Begun => self.trace(&Batch { operations: batch.operations.min(TRACED_BATCH), ..batch })?,
            Tracing::Refused(why) => row.details.note = Some(why),
        }
        Ok(row)
    }

    /// Leaves the first candidate prepared. Deadlines follow the last operation that was timed, so a large size that
    /// has no near one before it is approached by smaller ones.
    fn time_one(&mut self, shape: &Shape) -> Outcome<Pace> {
        let smaller = Shape { size: shape.size / LARGEST_LEAP, ..*shape }.fitted();
        let is_leap = self.passes.pace.is_none_or(|last| last.footprint < smaller.footprint());
        if is_leap && shape.size > LARGEST_FIRST_SIZE && self.passes.collective.refusal(&smaller).is_none() {
            self.time_one(&smaller)?;
        }
        self.rank.extend_timeout(allowance(self.passes.pace, shape.footprint(), self.rank.count()))?;
        self.passes.prepare(shape, Candidate::default())?;
        self.passes.time_one(shape)
    }

    /// One pass that is verified like the others, but is no sample.
    fn run_untimed(&mut self, batch: &Batch) -> Outcome {
        self.passes.run(batch)?;
        self.rank.sync_and_check(Blame::Stall)
    }

    fn trace(&mut self, batch: &Batch) -> Outcome {
        self.passes.capture(batch)?;
        self.run_untimed(batch)?;
        self.passes.collective.end_trace(&batch.shape)
    }

    /// A sample is the time of the slowest rank.
    fn sample(&mut self, batch: &Batch, key: CaseKey) -> Outcome<Row> {
        let rank = self.rank;
        let mut slowest = Samples::default();
        let mut device = Samples::default();
        let mut enqueue = Samples::default();
        let mut singles = Singles::default();
        RULE.or_exactly(self.sweep.samples).run(rank, |wave| {
            let mut times = Vec::new();
            while times.len() < wave as usize && !self.passes.has_stalled() {
                let pass = self.passes.run(batch)?;
                self.log.write(&key, batch.operations, device.count(), &pass)?;
                device.record(pass.device_ns);
                enqueue.record(pass.enqueue_ns);
                times.push(pass.device_ns);
                if let Some(stamps) = self.passes.prepared.stamps {
                    singles.note(rank, stamps, batch.operations, pass.device_ns)?;
                }
            }
            rank.sync_and_check(Blame::Stall)?;
            singles.gather(rank)?;
            let all = rank.group.all_gather(&times)?;
            (0..times.len()).for_each(|pass| slowest.record(all.iter().map(|times| times[pass]).fold(0.0, f64::max)));
            Ok(wave)
        })?;

        let medians = rank.group.all_gather(&(device.quantile_ns(0.5), enqueue.quantile_ns(0.5)))?;
        let by_time = |a: &usize, b: &usize| medians[*a].0.total_cmp(&medians[*b].0);
        let first = (0..rank.count()).min_by(by_time).unwrap_or(0);
        let last = (0..rank.count()).max_by(by_time).unwrap_or(0);
        let mut row = Row::timed(key, &slowest, batch.operations.into());
        row.result = row.result.map(|figures| figures.with_singles(&singles.slowest));
        row.details = self.passes.prepared.details.clone();
        row.details.clock_resolution_ns = singles.resolution_ns(rank)?;
        row.details.enqueue_ns = Some(medians.iter().map(|median| median.1).fold(0.0, f64::max));
        row.details.slowest_rank = Some(last);
        row.details.slowest_lag_ns = Some(medians[last].0 - medians[first].0);
        let outputs = slowest.count() * u64::from(batch.operations) * batch.shape.receivers() as u64;
        row.details.bytes_verified = Some(outputs * batch.shape.output_bytes());
        Ok(row)
    }
}
