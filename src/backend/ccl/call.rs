//! Queueing collectives, and which types and reductions a library has.

use super::{Ccl, Communicator, Handle};
use crate::backend::library::{ask, call, functions};
use crate::backend::{Address, DeviceInfo, Stream, Vendor};
use crate::error::{Fault, Outcome};
use crate::model::{Dtype, Op, Reduce};

const SCALAR_ON_HOST: i32 = 1;

functions! {
    /// Since 2.11.
    Premultiplied {
        create(*mut u32, *const u64, u32, i32, Handle) = "ncclRedOpCreatePreMulSum";
        destroy(u32, Handle) = "ncclRedOpDestroy";
    }
}

functions! {
    /// In NCCL since 2.28, and in RCCL. Without them, these collectives are sends and receives.
    Exchanges {
        alltoall(Address, Address, u64, u32, Handle, Handle) = "ncclAlltoAll" | "ncclAllToAll";
        gather(Address, Address, u64, u32, i32, Handle, Handle) = "ncclGather" | "ncclGather";
        scatter(Address, Address, u64, u32, i32, Handle, Handle) = "ncclScatter" | "ncclScatter";
    }
}

/// One collective call. `count` is in elements, and for a buffer of pieces it counts one piece.
#[derive(Clone, Copy)]
pub struct Call {
    pub op: Op,
    pub dtype: Dtype,
    pub reduce: Reduce,
    pub root: usize,
    pub input: Address,
    pub output: Address,
    pub count: u64,
}

/// What is sent to one peer, or received from it.
#[derive(Clone, Copy)]
pub struct Message {
    pub peer: usize,
    pub at: Address,
    pub count: u64,
}

fn code<T: PartialEq>(in_library_order: &[T], item: T) -> u32 {
    in_library_order.iter().position(|other| *other == item).expect("all are listed") as u32
}

pub(super) fn dtype_code(dtype: Dtype) -> u32 {
    code(&Dtype::IN_LIBRARY_ORDER, dtype)
}

impl Ccl {
    /// Why the library cannot move this type on these GPUs, or not reduce it in this way.
    pub fn lacks(&self, dtype: Dtype, reduce: Option<Reduce>, devices: &[DeviceInfo]) -> Option<Fault> {
        let is_rccl = self.vendor == Vendor::Hip;
        let type_since = match dtype {
            Dtype::Bf16 if !is_rccl => 21000,
            _ if dtype.is_fp8() && is_rccl => 22005,
            _ if dtype.is_fp8() => 22400,
            _ => 0,
        };
        let reduction_since = match reduce {
            Some(Reduce::Avg) => 21000,
            Some(Reduce::Mulsum) => 21100,
            _ => 0,
        };
        let is_before_hopper = |device: &DeviceInfo| {
            let number = device.record.architecture.as_deref().and_then(|name| name.strip_prefix("sm_")?.parse().ok());
            number.is_some_and(|number: u32| number < 90)
        };
        let why = match reduce {
            _ if self.version < type_since => format!("{} has no {dtype}", self.title()),
            Some(reduce) if self.version < reduction_since => format!("{} has no {reduce}", self.title()),
            Some(_) if dtype.is_fp8() && devices.iter().any(is_before_hopper) => {
                format!("NCCL reduces {dtype} only on sm_90 and later")
            }
            // Its two encodings differ by a factor of 2, which sum, min and max do not notice.
            Some(reduce) if dtype.is_fp8() && is_rccl && !reduce.is_in_own_kernels() => {
                format!("RCCL's encoding of {dtype} depends on the GPU and the version, so {reduce} cannot be verified")
            }
            _ => return None,
        };
        Some(Fault::unsupported(why))
    }
}

impl Communicator {
    /// Sendrecv is to the next rank.
    pub fn enqueue(&self, call: Call, stream: &dyn Stream) -> Outcome {
        let Call { input, output, count, .. } = call;
        let ccl = self.ccl;
        let api = &ccl.api;
        let comm = self.handle;
        let queue = stream.handle();
        let dtype = dtype_code(call.dtype);
        let root = call.root as i32;
        match (call.op, &ccl.exchanges) {
            (Op::Allreduce, _) => self
                .reducing(call, |reduce| call!(ccl, api.allreduce, input, output, count, dtype, reduce, comm, queue)),
            (Op::ReduceScatter, _) => self.reducing(call, |reduce| {
                call!(ccl, api.reduce_scatter, input, output, count, dtype, reduce, comm, queue)
            }),
            (Op::Reduce, _) => self.reducing(call, |reduce| {
                call!(ccl, api.reduce, input, output, count, dtype, reduce, root, comm, queue)
            }),
            (Op::Allgather, _) => call!(ccl, api.allgather, input, output, count, dtype, comm, queue),
            (Op::Broadcast, _) => call!(ccl, api.broadcast, input, output, count, dtype, root, comm, queue),
            (Op::Alltoall, Some(calls)) => call!(ccl, calls.alltoall, input, output, count, dtype, comm, queue),
            (Op::Gather, Some(calls)) => call!(ccl, calls.gather, input, output, count, dtype, root, comm, queue),
            (Op::Scatter, Some(calls)) => call!(ccl, calls.scatter, input, output, count, dtype, root, comm, queue),
            (Op::Alltoall | Op::Gather | Op::Scatter | Op::Sendrecv, _) => {
                let (sends, receives) = self.messages(call);
                self.exchange(call.dtype, &sends, &receives, stream)
            }
        }
    }

    /// The sends and the receives that make up a collective.
    fn messages(&self, call: Call) -> (Vec<Message>, Vec<Message>) {
        let Call { input, output, count, root, .. } = call;
        let me = self.rank();
        let ranks = self.ranks();
        let one = |peer, at| vec![Message { peer, at, count }];
        let each = |first: Address| -> Vec<_> {
            (0..ranks)
                .map(|peer| Message { peer, at: first + peer as u64 * count * call.dtype.bytes(), count })
                .collect()
        };
        let each_at_root = |first| if me == root { each(first) } else { Vec::new() };
        match call.op {
            Op::Gather => (one(root, input), each_at_root(output)),
            Op::Scatter => (each_at_root(input), one(root, output)),
            Op::Sendrecv => (one((me + 1) % ranks, input), one((me + ranks - 1) % ranks, output)),
            _ => (each(input), each(output)),
        }
    }

    /// Queues all of them as one group.
    pub fn exchange(&self, dtype: Dtype, sends: &[Message], receives: &[Message], stream: &dyn Stream) -> Outcome {
        let ccl = self.ccl;
        let sends = sends.iter().map(|message| (ccl.api.send, message));
        let mut all = sends.chain(receives.iter().map(|message| (ccl.api.receive, message)));
        self.grouped(|| {
            all.try_for_each(|(function, &Message { peer, at, count })| {
                call!(ccl, function, at, count, dtype_code(dtype), peer as i32, self.handle, stream.handle())
            })
        })
    }

    pub fn grouped(&self, calls: impl FnOnce() -> Outcome) -> Outcome {
        self.ccl.start_group()?;
        let called = calls();
        called.and(call!(self.ccl, self.ccl.api.group_end,))
    }

    /// Gives `queue` the library's number for the reduction. In a premultiplied sum, even ranks count double.
    fn reducing(&self, call: Call, queue: impl FnOnce(u32) -> Outcome) -> Outcome {
        if call.reduce != Reduce::Mulsum {
            return queue(code(&Reduce::IN_LIBRARY_ORDER, call.reduce));
        }
        let ccl = self.ccl;
        let calls = ccl.premultiplied.as_ref().map_err(Clone::clone)?;
        let scalar = call.dtype.bits_of(if self.rank % 2 == 0 { 2.0 } else { 1.0 });
        let reduce = ask!(ccl, calls.create, &raw const scalar, dtype_code(call.dtype), SCALAR_ON_HOST, self.handle)?;
        queue(reduce).and(call!(ccl, calls.destroy, reduce, self.handle))
    }
}
