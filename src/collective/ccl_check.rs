//! One rank's part in each check of `check --ccl`.

use super::Collective;
use super::library::{Library, fresh_id};
use super::shape::{Batch, Shape};
use crate::backend::ccl::{Communicator, Reply};
use crate::backend::{Address, Stream, Timer};
use crate::error::{Fault, Outcome};
use crate::model::{CaseKey, CclCheck, Dtype, Memory, Op, Register, Status};
use crate::poll::poll;
use crate::rank::{Rank, Values};
use crate::sampling::per_rank::{Log, Pass};
use crate::sampling::stop::slowest_transfer;
use crate::units::{self, MIB};
use std::path::Path;
use std::time::{Duration, Instant};

const SMALL: u64 = MIB;
const LARGE: u64 = 256 * MIB;
const RETURN_SAMPLES: u64 = 5;

/// What was seen, or why the check failed. Either way the ranks are still in step, and go on.
pub type Observation = Result<String, Fault>;

/// The size of the collective whose time a check logs.
pub fn timed_size(check: CclCheck) -> Option<u64> {
    (check == CclCheck::ReturnsBeforeDone).then_some(LARGE)
}

fn expect(what: &str, seen: Reply, wanted: Reply) -> Observation {
    if seen == wanted {
        Ok(format!("{what} gave {seen}"))
    } else {
        Err(Fault::failed(format!("{what} gave {seen}, not {wanted}")))
    }
}

fn both(first: Observation, second: Observation) -> Observation {
    Ok(format!("{}; {}", first?, second?))
}

pub struct CclChecker<'a> {
    rank: &'a Rank<'a>,
    library: Library<'a>,
    pool: Address,
    pool_bytes: u64,
    seed: u32,
    /// For the last check.
    pub verified_bytes: u64,
    log: Log,
}

impl<'a> CclChecker<'a> {
    pub fn new(rank: &'a Rank<'a>, memory: Memory, per_rank: Option<&Path>) -> Outcome<Self> {
        let mut library = Library::new(rank, memory, None)?;
        let pool_bytes = if library.room()? >= 2 * LARGE { 2 * LARGE } else { 8 * SMALL };
        rank.extend_timeout(slowest_transfer(pool_bytes))?;
        let pool = library.allocate(pool_bytes)?;
        let log = Log::open(per_rank, rank.index())?;
        Ok(Self { rank, library, pool, pool_bytes, seed: 0, verified_bytes: 0, log })
    }

    pub fn title(&self) -> String {
        self.library.ccl.title()
    }

    pub fn close(mut self) -> Outcome {
        self.library.close()
    }

    pub fn test(&mut self, check: CclCheck, key: &CaseKey) -> Outcome<Observation> {
        self.verified_bytes = 0;
        match check {
            CclCheck::UnmatchedGroupEnd => {
                Ok(expect("ending a group that was never started", self.library.ccl.end_group(), Reply::INVALID_USAGE))
            }
            CclCheck::NestedGroups => self.nested_groups(),
            CclCheck::GroupOverTwoStreams => self.two_streams(),
            CclCheck::NoAsyncError => {
                let sums = self.run_whole(Op::Allreduce)?;
                Ok(both(sums, expect("the asynchronous state", self.library.communicator.state()?, Reply::SUCCESS)))
            }
            CclCheck::ReturnsBeforeDone => self.returns_before_done(key),
            CclCheck::InvalidRoot => self.invalid_root(),
            CclCheck::NonBlocking => self.non_blocking(),
            CclCheck::RegisteredAllreduce => self.registered(Op::Allreduce),
            CclCheck::RegisteredAllgather => self.registered(Op::Allgather),
        }
    }

    fn values(&self) -> Values {
        Values::for_sums(Dtype::F32, self.rank.count(), true)
    }

    /// Fresh inputs and poisoned outputs for some operations.
    fn prepare(&mut self, op: Op, size: u64, operations: u32) -> Outcome<Batch> {
        let batch = Batch { shape: Shape::plain(op, self.rank.count(), size).fitted(), operations };
        self.seed += 1;
        batch.fill(self.rank, self.pool, self.values(), self.seed)?;
        self.rank.finish().map(|()| batch)
    }

    fn wrong_data(&mut self, batch: &Batch) -> Outcome<Option<Fault>> {
        self.rank.finish()?;
        batch.verify(self.rank, self.pool, self.values(), self.seed)?;
        self.verified_bytes += batch.shape.output_bytes() * u64::from(batch.operations);
        let corruption = self.rank.take_corruption()?;
        Ok(corruption.map(|found| Fault::corrupt(format!("wrong data: {found}"), found)))
    }

    fn verdict(&mut self, batch: &Batch) -> Outcome<Observation> {
        Ok(self.wrong_data(batch)?.map_or(Ok(format!("the {} was right", batch.shape.op)), Err))
    }

    fn queue(&self, batch: &Batch, operation: u32, stream: &dyn Stream) -> Outcome {
        self.library.communicator.enqueue(self.library.call(batch, operation), stream)
    }

    fn run_whole(&mut self, op: Op) -> Outcome<Observation> {
        let batch = self.prepare(op, SMALL, 1)?;
        self.queue(&batch, 0, &*self.rank.stream)?;
        self.verdict(&batch)
    }

    fn nested_groups(&mut self) -> Outcome<Observation> {
        let batch = self.prepare(Op::Allreduce, SMALL, 2)?;
        let ccl = self.library.ccl;
        let stream = &*self.rank.stream;
        let output = self.pool + batch.slot(0, self.rank.index()).output;
        let untouched = self.rank.read_words(output, 1)?;
        ccl.start_group()?;
        ccl.start_group()?;
        self.queue(&batch, 0, stream)?;
        let inner = expect("the inner end", ccl.end_group(), Reply::SUCCESS);
        let began_early = self.rank.read_words(output, 1)? != untouched;
        self.queue(&batch, 1, stream)?;
        let outer = expect("the outer end", ccl.end_group(), Reply::SUCCESS);
        let timing = if began_early {
            Err(Fault::failed("work began at the inner end"))
        } else {
            Ok("work began only at the outer end".into())
        };
        Ok(both(inner.and(outer).and(timing), self.verdict(&batch)?))
    }

    fn two_streams(&mut self) -> Outcome<Observation> {
        let batch = self.prepare(Op::Allreduce, SMALL, 2)?;
        let second = self.rank.another_stream()?;
        self.library.ccl.start_group()?;
        self.queue(&batch, 0, &*self.rank.stream)?;
        self.queue(&batch, 1, &*second)?;
        let ended = expect("the group's end", self.library.ccl.end_group(), Reply::SUCCESS);
        Ok(both(ended, self.verdict(&batch)?.map(|_| "both streams' sums were right".into())))
    }

    /// The stream is held shut during the call, so only a call that waits for the device finds the work done.
    fn returns_before_done(&mut self, key: &CaseKey) -> Outcome<Observation> {
        if self.pool_bytes < 2 * LARGE {
            return Ok(Err(Fault::no_room(format!("needs {} of free memory", units::size(2 * LARGE)))));
        }
        let rank = self.rank;
        let stream = &*self.rank.stream;
        let mut observation = Ok(String::new());
        // The first call may connect, and so rightly block.
        for sample in 0..=RETURN_SAMPLES {
            let batch = self.prepare(Op::Allreduce, LARGE, 1)?;
            rank.group.barrier()?;
            rank.gate(stream, None, self.seed.into())?;
            let start = stream.record(Timer(0))?;
            let began = Instant::now();
            self.queue(&batch, 0, stream)?;
            let enqueue_ns = began.elapsed().as_nanos() as f64;
            let finished_on_return = stream.finishes_within(Duration::ZERO)?;
            let end = stream.record(Timer(1))?;
            rank.open_gate(self.seed.into());
            let wrong = self.wrong_data(&batch)?;
            let pass = Pass {
                enqueue_ns,
                device_ns: stream.elapsed_ns(&start, &end)?,
                finished_on_return,
                right: wrong.is_none(),
            };
            observation = wrong.map_or(observation, Err);
            if sample > 0 {
                self.log.write(key, 1, sample - 1, &pass)?;
                let call = units::time(enqueue_ns);
                let work = units::time(pass.device_ns);
                observation = observation.and(match finished_on_return {
                    true => Err(Fault::failed(format!(
                        "the call took {call}, and returned only when the device had finished"
                    ))),
                    false => Ok(format!("the call returned after {call}, and the device then took {work}")),
                });
            }
        }
        Ok(observation)
    }

    fn invalid_root(&mut self) -> Outcome<Observation> {
        self.library.ccl.start_group()?;
        let call = self.library.communicator.broadcast_from_invalid_root(self.pool, &*self.rank.stream);
        let end = self.library.ccl.end_group();
        let refused = both(
            expect("the call", call, Reply::INVALID_ARGUMENT),
            expect("the group's end", end, Reply::INVALID_ARGUMENT),
        );
        self.rank.step("use its communicator after an invalid root");
        Ok(both(refused, self.run_whole(Op::Allreduce)?.map(|right| format!("afterwards {right}"))))
    }

    fn await_success(&self, communicator: &Communicator, what: &str) -> Outcome {
        let group = self.rank.group;
        let state = poll(group.timeout(), || {
            group.check_peers()?;
            communicator.state().map(|state| (state != Reply::IN_PROGRESS).then_some(state))
        })?;
        let state = state.ok_or(Fault::timeout(format!(
            "{what} was still in progress after {}",
            units::duration(group.timeout())
        )))?;
        expect(what, state, Reply::SUCCESS).map(drop)
    }

    fn non_blocking(&mut self) -> Outcome<Observation> {
        let rank = self.rank;
        let ccl = self.library.ccl;
        let id = fresh_id(rank, ccl)?;
        let connect = || ccl.connect_without_blocking(id, rank.index(), rank.count());
        // The others connect only once rank 0's call has returned, which a blocking call cannot do without them.
        rank.step("return from a non-blocking set-up before its peers have begun theirs");
        let early = (rank.index() == 0).then(connect);
        rank.group.barrier()?;
        rank.step("use a non-blocking communicator");
        let mut communicator = match early.unwrap_or_else(connect) {
            Err(absent) if absent.status == Status::Unsupported => return Ok(Err(absent)),
            connected => connected?,
        };
        self.await_success(&communicator, "the set-up")?;
        let batch = self.prepare(Op::Allreduce, SMALL, 2)?;
        ccl.start_group()?;
        (0..2).try_for_each(|operation| communicator.enqueue(self.library.call(&batch, operation), &*rank.stream))?;
        let ended = ccl.end_group();
        if ended != Reply::IN_PROGRESS {
            expect("the group's end", ended, Reply::SUCCESS)?;
        }
        self.await_success(&communicator, "the group")?;
        let sums = self.verdict(&batch)?;
        communicator.finalize()?;
        self.await_success(&communicator, "finalising")?;
        communicator.close()?;
        Ok(both(Ok("set up, ran a group and finalised by polling".into()), sums))
    }

    fn registered(&mut self, op: Op) -> Outcome<Observation> {
        let registered = match self.library.communicator.register(Register::Local, self.pool, self.pool_bytes) {
            Err(fault) if fault.status != Status::Unsupported => return Err(fault),
            other => other,
        };
        let all = self.rank.group.all_gather(&registered)?;
        let observation = match all.into_iter().find_map(Result::err) {
            Some(absent) => Err(absent),
            None => self.run_whole(op)?.map(|right| format!("{right} on registered {} memory", self.library.memory)),
        };
        self.library.communicator.deregister().map(|()| observation)
    }
}
