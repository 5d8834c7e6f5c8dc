//! Running a prepared candidate. Each pass is: poison, fill, gate, wake the links, time a batch, verify.

use super::shape::{Batch, Shape};
use super::{Candidate, Collective, Prepared};
use crate::backend::{Address, Timer};
use crate::error::Outcome;
use crate::model::Launch;
use crate::rank::{Blame, KernelReport, Rank, Values};
use crate::sampling::deadline::{Pace, probe_allowance};
use crate::sampling::per_rank::Pass;
use crate::units;
use std::collections::HashSet;
use std::time::{Duration, Instant};

pub struct Passes<'a> {
    pub rank: &'a Rank<'a>,
    pub collective: &'a mut dyn Collective,
    pub prepared: Prepared,
    /// Of the last operation that was timed by itself.
    pub pace: Option<Pace>,
    launch: Launch,
    pool: Address,
    /// Where the ranks' gates meet, unless the ranks share no memory.
    arrivals: Option<Address>,
    /// Numbers the gates, and seeds each pass's data.
    count: u64,
    /// The algorithms that have been seen to work.
    probed: HashSet<Option<String>>,
    seen: KernelReport,
}

impl<'a> Passes<'a> {
    pub fn new(
        rank: &'a Rank<'a>,
        collective: &'a mut dyn Collective,
        launch: Launch,
        pool: Address,
        arrivals: Option<Address>,
    ) -> Self {
        let prepared = Prepared::default();
        Self {
            rank,
            collective,
            prepared,
            pace: None,
            launch,
            pool,
            arrivals,
            count: 0,
            probed: HashSet::new(),
            seen: KernelReport::default(),
        }
    }

    /// Readies a candidate. An algorithm's first operation shows that its paths work, under a short deadline.
    pub fn prepare(&mut self, shape: &Shape, candidate: Candidate) -> Outcome {
        let rank = self.rank;
        let attempt = format!("run {} of {}", shape.op, units::size(shape.size));
        rank.step(&attempt);
        self.prepared = self.collective.prepare(shape, candidate)?;
        let one = Batch { shape: *shape, operations: 1 };
        let is_first = self.probed.insert(self.prepared.details.algorithm.clone());
        let starts_slowly = self.collective.starts_slowly();
        let work = probe_allowance(self.pace, one.footprint(), rank.count());
        let mut untimed = || {
            let seed = self.fill(&one)?;
            self.collective.enqueue(&one, 0)?;
            self.verify(&one, seed)
        };
        if starts_slowly {
            rank.slow_step(&attempt, || untimed().and_then(|()| rank.sync_and_check(Blame::Stall)))
        } else if is_first {
            rank.probe(work, Blame::Stall, untimed)
        } else {
            Ok(())
        }
    }

    pub fn time_one(&mut self, shape: &Shape) -> Outcome<Pace> {
        let rank = self.rank;
        let began = Instant::now();
        let pass = self.run_by(&Batch { shape: *shape, operations: 1 }, Launch::Stream)?;
        rank.sync_and_check(Blame::Stall)?;
        let all = rank.group.all_gather(&(Duration::from_nanos(pass.device_ns as u64), began.elapsed()))?;
        Ok(*self.pace.insert(Pace {
            footprint: shape.footprint(),
            on_device: all.iter().map(|times| times.0).min().unwrap_or_default(),
            whole_pass: all.iter().map(|times| times.1).max().unwrap_or_default(),
        }))
    }

    /// Must come before `run`, for each candidate and batch.
    pub fn capture(&self, batch: &Batch) -> Outcome {
        if self.launch == Launch::Graph {
            self.rank.stream.capture(&mut || self.enqueue_each(batch))?;
            self.rank.finish()?;
            self.rank.group.barrier()?;
        }
        Ok(())
    }

    /// What went wrong on any rank shows only at the next `Rank::sync_and_check`.
    pub fn run(&mut self, batch: &Batch) -> Outcome<Pass> {
        self.run_by(batch, self.launch)
    }

    /// Whether a kernel of this rank has given up waiting.
    pub fn has_stalled(&self) -> bool {
        self.seen.awaited.is_some()
    }

    fn run_by(&mut self, batch: &Batch, launch: Launch) -> Outcome<Pass> {
        let rank = self.rank;
        let seed = self.fill(batch)?;
        rank.gate(&*rank.stream, self.arrivals, self.count)?;
        self.collective.wake_links(&batch.shape)?;
        let start = rank.stream.record(Timer(0))?;
        let began = Instant::now();
        if launch == Launch::Graph { rank.stream.replay() } else { self.enqueue_each(batch) }?;
        let enqueue = began.elapsed();
        let finished_on_return = rank.stream.finishes_within(Duration::ZERO)?;
        let end = rank.stream.record(Timer(1))?;
        self.verify(batch, seed)?;
        self.collective.verify_wake_up()?;
        rank.open_gate(self.count);

        let before = std::mem::replace(&mut self.seen, rank.inspect()?);
        let operations = f64::from(batch.operations);
        Ok(Pass {
            enqueue_ns: enqueue.as_nanos() as f64 / operations,
            device_ns: rank.stream.elapsed_ns(&start, &end)? / operations,
            finished_on_return,
            right: self.seen == before,
        })
    }

    fn enqueue_each(&self, batch: &Batch) -> Outcome {
        (0..batch.operations).try_for_each(|operation| self.collective.enqueue(batch, operation))
    }

    fn values(&self, shape: &Shape) -> Values {
        shape.values(self.prepared.rounds_partial_sums)
    }

    /// Gives the seed of the fresh data.
    fn fill(&mut self, batch: &Batch) -> Outcome<u32> {
        self.count += 1;
        let seed = self.count as u32;
        batch.fill(self.rank, self.pool, self.values(&batch.shape), seed).map(|()| seed)
    }

    fn verify(&self, batch: &Batch, seed: u32) -> Outcome {
        batch.verify(self.rank, self.pool, self.values(&batch.shape), seed)
    }
}
