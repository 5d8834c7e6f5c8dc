//! Collectives by NCCL or RCCL.

use super::pool::Pool;
use super::shape::{Batch, Shape, VECTOR_BYTES};
use super::{Candidate, Collective, Prepared};
use crate::backend::ccl::{self, Call, Ccl, Communicator, UniqueId};
use crate::backend::{Address, Purpose};
use crate::error::{Fault, Outcome};
use crate::model::{Details, Dtype, Memory, Op, Reduce, Register, Status};
use crate::rank::{Pattern, Rank, Values};
use crate::units::MIB;
use itertools::Itertools;

/// The library allocates its buffers when it first uses a connection, after we have sized ours.
const LIBRARY_ROOM: u64 = 1024 * MIB;

pub struct Library<'a> {
    rank: &'a Rank<'a>,
    pub ccl: &'static Ccl,
    pub communicator: Communicator,
    pub memory: Memory,
    register: Option<Register>,
    pool: Address,
    /// The input and output of an allreduce of one element, which serves as a barrier.
    tokens: Address,
}

pub fn fresh_id(rank: &Rank, ccl: &Ccl) -> Outcome<UniqueId> {
    rank.group.broadcast(0, if rank.index() == 0 { ccl.unique_id()? } else { UniqueId::default() })
}

impl<'a> Library<'a> {
    pub fn new(rank: &'a Rank<'a>, memory: Memory, register: Option<Register>) -> Outcome<Self> {
        Self::among(rank, &(0..rank.count()).collect_vec(), memory, register)
    }

    /// With a communicator of only the ranks `members`. All the others make theirs at the same time.
    pub fn among(rank: &'a Rank<'a>, members: &[usize], memory: Memory, register: Option<Register>) -> Outcome<Self> {
        let ccl = rank.slow_step("use its collective library", || ccl::load(rank.devices[rank.index()].id.vendor))?;
        if rank.ranks_on_device() > 1 {
            ccl.require_sharing_a_gpu()?;
        }
        let position = members.iter().position(|&member| member == rank.index()).expect("it is a member");
        let connect = || {
            let ids = rank.group.all_gather(&(position == 0).then(|| ccl.unique_id()).transpose()?)?;
            ccl.connect(ids[members[0]].expect("the first member made one"), position, members.len())
        };
        let communicator = rank.slow_step(&format!("set up {}", ccl.title()), connect)?;
        let tokens = rank.allocate(2 * VECTOR_BYTES, Purpose::Private)?;
        let library = Self { rank, ccl, communicator, memory, register, pool: 0, tokens };
        rank.fill(tokens, &library.token(position, 1))?;
        rank.poison(tokens + VECTOR_BYTES, VECTOR_BYTES)?;
        Ok(library)
    }

    /// The sum of some ranks' tokens.
    fn token(&self, first_rank: usize, ranks_combined: usize) -> Pattern {
        let values = Values::for_sums(Dtype::I32, self.rank.count(), true);
        Pattern { values, ranks_combined, ..Pattern::words(Dtype::I32.bytes(), first_rank, 0) }
    }

    /// `verify_wake_up` checks what it moved.
    pub fn enqueue_barrier(&self) -> Outcome {
        let input = self.tokens;
        let output = self.tokens + VECTOR_BYTES;
        let call = Call { op: Op::Allreduce, dtype: Dtype::I32, reduce: Reduce::Sum, root: 0, input, output, count: 1 };
        self.communicator.enqueue(call, &*self.rank.stream)
    }

    pub fn call(&self, batch: &Batch, operation: u32) -> Call {
        let Shape { op, dtype, reduce, root, .. } = batch.shape;
        let slot = batch.slot(operation, self.rank.index());
        let count = batch.shape.piece() / dtype.bytes();
        Call { op, dtype, reduce, root, input: self.pool + slot.input, output: self.pool + slot.output, count }
    }
}

impl Collective for Library<'_> {
    fn room(&self) -> Outcome<u64> {
        let room = Pool::Private(self.memory).room(self.rank)?;
        Ok(room - LIBRARY_ROOM.min(room / 4))
    }

    fn allocate(&mut self, bytes: u64) -> Outcome<Address> {
        let rank = self.rank;
        let bytes = bytes.next_multiple_of(4096);
        // The library's own memory, where it has an allocator, is the fastest: a graph registers it unasked.
        let pool = match (self.memory == Memory::Device).then(|| self.ccl.allocate(bytes)) {
            Some(Ok(mapping)) => rank.keep(mapping),
            Some(Err(fault)) if fault.status != Status::Unsupported => return Err(fault),
            _ => Pool::Private(self.memory).allocate(rank, bytes)?[rank.index()],
        };
        if let Some(how) = self.register {
            rank.slow_step("register its buffers", || self.communicator.register(how, pool, bytes))?;
        }
        self.pool = pool;
        Ok(pool)
    }

    fn refusal(&self, shape: &Shape) -> Option<Fault> {
        if shape.in_place && !shape.op.has_in_place_form_in_ccl() {
            return Some(Fault::unsupported(format!("the library has no {} in place", shape.op)));
        }
        self.ccl.lacks(shape.dtype, shape.reduction(), self.rank.devices)
    }

    fn prepare(&mut self, _: &Shape, _: Candidate) -> Outcome<Prepared> {
        self.rank.check_while_waiting(self.communicator.error_check());
        let details = Details { algorithm: Some(self.ccl.title()), ..Details::default() };
        Ok(Prepared { details, rounds_partial_sums: true, stamps: None })
    }

    fn enqueue(&self, batch: &Batch, operation: u32) -> Outcome {
        self.communicator.enqueue(self.call(batch, operation), &*self.rank.stream)
    }

    fn starts_slowly(&self) -> bool {
        true
    }

    fn wake_links(&self, _: &Shape) -> Outcome {
        self.enqueue_barrier()
    }

    fn verify_wake_up(&self) -> Outcome {
        let output = self.tokens + VECTOR_BYTES;
        self.rank.verify(output, &self.token(0, self.communicator.ranks()))?;
        self.rank.poison(output, VECTOR_BYTES)
    }

    fn close(&mut self) -> Outcome {
        self.rank.stream.forget_graph();
        self.rank.slow_step("close its communicator", || self.communicator.close())
    }
}

impl Drop for Library<'_> {
    /// A communicator does not end while a graph holds its work.
    fn drop(&mut self) {
        self.rank.stream.forget_graph();
    }
}
