//! Collectives by NCCL or RCCL.

use super::pool::Pool;
use super::shape::{Batch, Shape};
use super::{Collective, Prepared};
use crate::backend::ccl::{self, Call, Ccl, Communicator};
use crate::backend::{Address, Purpose};
use crate::error::{Fault, Outcome};
use crate::rank::Rank;
use crate::record::{Dtype, Memory, Op, Reduce, Register};
use crate::units::MIB;

/// The library allocates its buffers when it first uses a connection, after we have sized ours.
const LIBRARY_ROOM: u64 = 1024 * MIB;

pub struct Library<'a> {
    rank: &'a Rank<'a>,
    ccl: &'static Ccl,
    communicator: Communicator,
    memory: Memory,
    register: Option<Register>,
    pool: Address,
    /// One element, whose allreduce serves as a barrier.
    token: Address,
}

impl<'a> Library<'a> {
    pub fn new(rank: &'a Rank<'a>, memory: Memory, register: Option<Register>) -> Outcome<Self> {
        let ccl = rank.slow_step("use its collective library", || ccl::load(rank.devices[rank.index()].id.vendor))?;
        if rank.sharing(rank.index()) > 1 {
            ccl.require_sharing_a_gpu()?;
        }
        let communicator = rank.slow_step(&format!("set up {}", ccl.title()?), || {
            let id = rank.group.broadcast(0, if rank.index() == 0 { ccl.unique_id()? } else { Default::default() })?;
            ccl.connect(id, rank.index(), rank.count())
        })?;
        let token = rank.allocate(16, Purpose::Private)?;
        rank.set(token, 16, 0)?;
        Ok(Self { rank, ccl, communicator, memory, register, pool: 0, token })
    }
}

impl Collective for Library<'_> {
    fn room(&self) -> Outcome<u64> {
        let room = Pool::Private(self.memory).room(self.rank)?;
        Ok(room - LIBRARY_ROOM.min(room / 4))
    }

    fn allocate(&mut self, bytes: u64) -> Outcome<Address> {
        let (rank, bytes) = (self.rank, bytes.next_multiple_of(4096));
        self.pool = match (self.register, self.memory) {
            (Some(_), Memory::Device) => rank.keep(self.ccl.allocate(bytes)?),
            _ => Pool::Private(self.memory).allocate(rank, bytes)?[rank.index()],
        };
        if let Some(how) = self.register {
            rank.slow_step("register its buffers", || self.communicator.register(how, self.pool, bytes))?;
        }
        Ok(self.pool)
    }

    fn refusal(&self, shape: &Shape) -> Option<Fault> {
        let by_sends = matches!(shape.op, Op::Alltoall | Op::Sendrecv);
        (shape.in_place && by_sends).then(|| Fault::unsupported(format!("the library has no {} in place", shape.op)))
    }

    fn prepare(&mut self, _: &Shape) -> Outcome<Prepared> {
        Ok(Prepared { algorithm: self.ccl.title()?, blocks: None })
    }

    fn enqueue(&self, batch: &Batch, operation: u32) -> Outcome {
        let (Shape { op, dtype, reduce, .. }, slot) = (batch.shape, batch.slot(operation, self.rank.index()));
        let (input, output, count) =
            (self.pool + slot.input, self.pool + slot.output, batch.shape.piece() / dtype.bytes());
        self.communicator.enqueue(Call { op, dtype, reduce, input, output, count }, &*self.rank.stream)
    }

    fn rounds_partial_sums(&self) -> bool {
        true
    }

    fn starts_slowly(&self) -> bool {
        true
    }

    fn meet_across_nodes(&self) -> Outcome {
        let (input, output) = (self.token, self.token);
        let call = Call { op: Op::Allreduce, dtype: Dtype::I32, reduce: Reduce::Sum, input, output, count: 1 };
        self.communicator.enqueue(call, &*self.rank.stream)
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
