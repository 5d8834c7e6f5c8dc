//! One rank's part in a program: warming up, timing and checking.

use super::operation::{Operation, Place};
use super::{Blocking, Method, Perf, Series};
use crate::backend::Address;
use crate::collective::Collective;
use crate::collective::library::Library;
use crate::collective::shape::VECTOR_BYTES;
use crate::error::{Fault, Outcome};
use crate::model::{CaseKey, Corruption, Figures, Row, Timing};
use crate::rank::{HostBarrier, Rank};
use crate::sampling::deadline::{Pace, allowance};
use crate::units;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// A wait for the device spins this long. After that it sleeps between polls, which adds under 1% to its time.
const SPINNING: Duration = Duration::from_millis(100);
/// Showing that a rank is alive takes tens of microseconds, so a timed span does it only once it is this old.
const CHECK_PEERS_AFTER: Duration = Duration::from_millis(20);

pub struct Bench<'a> {
    rank: &'a Rank<'a>,
    perf: &'a Perf,
    method: Method,
    library: Library<'a>,
    /// `None` where the ranks share no host memory.
    host_barrier: Option<HostBarrier>,
    input: Address,
    output: Address,
    seed: u32,
    /// Of the last timed span.
    pace: Option<Pace>,
}

/// One size, by one rank or by all.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Measured {
    /// Of one operation.
    ns: f64,
    enqueue_ns: f64,
    /// Of all the operations.
    span: Duration,
    is_checked: bool,
    corruption: Option<Corruption>,
}

impl Measured {
    fn of_all(all: Vec<Self>, method: &Method) -> Self {
        let sum = |first: Corruption, next: Corruption| Corruption { count: first.count + next.count, ..first };
        Self {
            ns: method.average(&all.iter().map(|one| one.ns).collect_vec()),
            span: all.iter().map(|one| one.span).max().unwrap_or_default(),
            corruption: all.iter().filter_map(|one| one.corruption).reduce(sum),
            ..all[0]
        }
    }

    pub fn row(self, key: CaseKey, operation: &Operation) -> Row {
        let (rate, bus_rate) = operation.rates(self.ns);
        let figures = Figures {
            verified: self.is_checked && self.corruption.is_none(),
            time_ns: Some(Timing::only_mean(self.ns)),
            gb_per_s: Some(rate),
            bus_gb_per_s: Some(bus_rate),
            ..Figures::default()
        };
        let mut row = Row::new(key, Ok(figures));
        row.details.enqueue_ns = Some(self.enqueue_ns);
        row.details.corruption = self.corruption;
        row
    }
}

impl<'a> Bench<'a> {
    pub fn new(rank: &'a Rank<'a>, perf: &'a Perf) -> Outcome<Self> {
        let mut library = Library::among(rank, &perf.members(rank.index()), perf.memory, perf.register)?;
        rank.check_while_waiting(library.communicator.error_check());
        // Room for the widest elements to be unaligned, and for poison to end on a whole vector.
        let bytes = perf.most_bytes + 8 * perf.unalign + VECTOR_BYTES;
        let room = library.room()?;
        if 2 * bytes > room {
            let needed = units::size(2 * bytes);
            return Err(Fault::no_room(format!("it needs {needed}, and {} is free; lower -e", units::size(room))));
        }
        let input = library.allocate(bytes)?;
        let output = library.allocate(bytes)?;
        let host_barrier = rank.host_barrier()?;
        let bench = Self { rank, perf, method: perf.method, library, host_barrier, input, output, seed: 0, pace: None };
        if bench.host_barrier.is_none() {
            bench.run_untimed("meet the other ranks", 0, || bench.library.enqueue_barrier())?;
        }
        Ok(bench)
    }

    pub fn close(mut self) -> Outcome {
        self.library.close()
    }

    fn operation(&self, series: Series, size: u64, in_place: bool) -> Operation<'a> {
        Operation::new(self.perf, series, size, in_place, self.library.communicator.ranks())
    }

    /// Each operation takes the next part of the buffers, as far as they reach, so that less of it is in the cache.
    fn place(&self, operation: &Operation, number: u64) -> Place {
        let turns = self.perf.most_bytes.checked_div(operation.bytes).unwrap_or(1);
        let offset = self.perf.unalign * operation.shape.dtype.bytes() + number % turns * operation.bytes;
        let input = if operation.shape.in_place { self.output } else { self.input };
        Place { rank: self.library.communicator.rank(), input: input + offset, output: self.output + offset }
    }

    /// Sets the deadline for moving `bytes`. All ranks must give the same.
    fn allow_for(&self, bytes: u64) -> Outcome {
        match self.method.timeout {
            Some(timeout) => self.rank.group.set_timeout(timeout),
            None => self.rank.extend_timeout(allowance(self.pace, bytes, self.rank.count())),
        }
    }

    fn wait(&self) -> Outcome {
        let began = Instant::now();
        while !self.rank.stream.finishes_within(Duration::ZERO)? {
            if began.elapsed() > SPINNING {
                return self.rank.finish();
            }
            std::thread::yield_now();
        }
        Ok(())
    }

    /// Ranks leave it within microseconds of each other. Between nodes it joins only those of one communicator.
    fn barrier(&self) -> Outcome {
        match &self.host_barrier {
            Some(barrier) => barrier.wait(self.rank.group),
            None => self.library.enqueue_barrier().and_then(|()| self.wait()),
        }
    }

    /// The library connects ranks as it queues their first operation of a kind, which can take long.
    fn run_untimed(&self, step: &str, bytes: u64, queue: impl FnOnce() -> Outcome) -> Outcome {
        self.allow_for(bytes)?;
        self.rank.slow_step(step, queue)?;
        self.rank.finish()
    }

    fn enqueue(&self, operation: &Operation, number: u64) -> Outcome {
        operation.enqueue(self.place(operation, number), &self.library.communicator, &*self.rank.stream)
    }

    /// Runs sizes that double from the first, whatever the step between the timed ones.
    pub fn warm_up(&self, series: Series) -> Outcome {
        let doubled = |&size: &u64| Some(2 * size.max(1)).filter(|&next| next <= self.perf.most_bytes);
        let count = u64::from(self.method.warm_up);
        for size in std::iter::successors(self.perf.sizes.first().copied(), doubled) {
            let operation = self.operation(series, size, false);
            let step = format!("warm up with {}", units::size(size));
            self.run_untimed(&step, size.saturating_mul(count), || {
                (0..count).try_for_each(|number| self.enqueue(&operation, number))
            })?;
        }
        Ok(())
    }

    pub fn measure(&mut self, series: Series, size: u64, in_place: bool) -> Outcome<Measured> {
        let rank = self.rank;
        let operation = self.operation(series, size, in_place);
        let Method { iterations, aggregated, graph_launches, checks, .. } = self.method;
        if checks > 0 {
            self.fill(&operation)?;
        }
        let step = format!("run {} of {}", operation.shape.op, units::size(size));
        self.run_untimed(&step, size, || self.enqueue(&operation, 0))?;

        let queued = u64::from(iterations) * u64::from(aggregated);
        let executed = queued * u64::from(graph_launches.max(1));
        let footprint = size.max(1).saturating_mul(executed);
        self.allow_for(footprint)?;
        let (enqueue, span) = self.time(&operation)?;
        let is_checked = checks > 0 && operation.can_be_checked();
        if is_checked {
            (0..checks).try_for_each(|_| self.check(&operation))?;
        }
        if self.host_barrier.is_none() {
            self.library.verify_wake_up()?;
        }
        let own = Measured {
            ns: span.as_nanos() as f64 / executed as f64,
            enqueue_ns: enqueue.as_nanos() as f64 / queued as f64,
            span,
            is_checked,
            corruption: rank.take_corruption()?,
        };
        let all = rank.group.reduce(&own, |all| Measured::of_all(all, &self.method))?;
        self.pace = Some(Pace { footprint, on_device: all.span, whole_pass: all.span });
        Ok(all)
    }

    /// How long the host took to queue all the iterations, and how long until they had finished.
    fn time(&self, operation: &Operation) -> Outcome<(Duration, Duration)> {
        let rank = self.rank;
        let Method { iterations, graph_launches, blocking, .. } = self.method;
        if graph_launches > 0 {
            rank.stream.capture(&mut || (0..iterations).try_for_each(|number| self.iterate(operation, number)))?;
            rank.finish()?;
        }
        rank.group.barrier()?;
        // The links and this thread have slept while the ranks met.
        self.enqueue(operation, 0)?;
        self.wait()?;
        self.barrier()?;
        let began = Instant::now();
        let mut untimed = Duration::ZERO;
        for number in 0..if graph_launches > 0 { graph_launches } else { iterations } {
            if graph_launches > 0 { rank.stream.replay() } else { self.iterate(operation, number) }?;
            if blocking == Blocking::UntimedBarrier {
                self.wait()?;
                let paused = Instant::now();
                self.barrier()?;
                untimed += paused.elapsed();
            }
            if began.elapsed() > CHECK_PEERS_AFTER {
                rank.group.check_peers()?;
            }
        }
        let enqueue = began.elapsed() - untimed;
        self.wait()?;
        Ok((enqueue, began.elapsed() - untimed))
    }

    fn iterate(&self, operation: &Operation, iteration: u32) -> Outcome {
        let Method { aggregated, blocking, .. } = self.method;
        let first = u64::from(iteration) * u64::from(aggregated);
        let operations =
            || (first..first + u64::from(aggregated)).try_for_each(|number| self.enqueue(operation, number));
        if aggregated > 1 { self.library.communicator.grouped(operations) } else { operations() }?;
        match blocking {
            Blocking::Wait => self.wait(),
            Blocking::WaitAndBarrier => self.wait().and_then(|()| self.barrier()),
            Blocking::Never | Blocking::UntimedBarrier => Ok(()),
        }
    }

    /// Poisons the first operation's output, and gives it a fresh input.
    fn fill(&mut self, operation: &Operation) -> Outcome {
        self.seed += 1;
        let place = self.place(operation, 0);
        let reach = place.output - self.output + operation.bytes;
        self.rank.poison(self.output, reach.next_multiple_of(VECTOR_BYTES))?;
        let (at, pattern) = operation.input(place, self.seed);
        self.rank.fill(at, &pattern)
    }

    fn check(&mut self, operation: &Operation) -> Outcome {
        let rank = self.rank;
        self.fill(operation)?;
        if self.method.graph_launches > 0 {
            rank.stream.capture(&mut || self.enqueue(operation, 0))?;
            rank.stream.replay()?;
        } else {
            self.enqueue(operation, 0)?;
        }
        for (at, pattern) in operation.outputs(self.place(operation, 0), self.seed) {
            rank.verify(at, &pattern)?;
        }
        rank.finish().and_then(|()| rank.group.check_peers())
    }
}
