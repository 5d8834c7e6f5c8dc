//! Launches of the multicast algorithm, in which an NVSwitch reduces and broadcasts. Mirrors
//! kernels/modules/multicast.cpp.

use super::args::{Args, KernelName, MAX_RANKS};
use super::limits::Limits;
use super::mailboxes::Mailboxes;
use super::variants::{Family, Variant};
use crate::backend::Address;
use crate::collective::routing::{self, Buffers, peers_of};
use crate::collective::shape::{Shape, VECTOR_BYTES};
use crate::model::{Dtype, Memory, Op, Reduce};
use crate::units::KIB;
use bytemuck::{Pod, Zeroable};
use itertools::Itertools;

/// The narrowest access that multimem has.
const WORD_BYTES: u64 = 4;
/// Below this, its barriers and fences cost more than packets do.
const SMALLEST_FOR_AUTO: u64 = 64 * KIB;
/// Blocks and threads, the likeliest first. A few multiprocessors fill the switch: NCCL takes 16, and MSCCL++ up to 32.
const GRIDS: [(u64, u64); 6] = [(16, 1024), (32, 512), (32, 1024), (8, 1024), (64, 256), (64, 1024)];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MulticastArgs {
    bytes: u64,
    source: Address,
    target: Address,
    reduce: u32,
    target_is_multicast: u32,
}

/// Why the switch cannot do this collective.
pub fn obstacle(shape: &Shape, memory: Memory) -> Option<&'static str> {
    if !matches!(shape.op, Op::Allreduce | Op::Allgather | Op::ReduceScatter) {
        Some("multicast does only allreduce, allgather and reduce-scatter")
    } else if memory != Memory::Device {
        Some("a multicast object binds only device memory; use --algo staged")
    } else if shape.dtype == Dtype::F32 && shape.op.reduces() && shape.reduce != Reduce::Sum {
        Some("multimem can only sum f32; use --algo direct")
    } else if !shape.piece().is_multiple_of(WORD_BYTES) {
        Some("multimem moves no less than 4 bytes, so each rank's piece must be a multiple of that")
    } else {
        None
    }
}

/// Whether `auto` should time it. Between two GPUs the way through the switch only adds to what each link carries.
pub fn could_win(shape: &Shape, memory: Memory) -> bool {
    obstacle(shape, memory).is_none() && shape.ranks > 2 && shape.size >= SMALLEST_FOR_AUTO
}

pub fn kernel(shape: &Shape) -> KernelName {
    let name = if shape.op.reduces() { format!("multicast_reduce_{}", shape.dtype) } else { "multicast_gather".into() };
    KernelName { module: "multicast".into(), name }
}

pub fn variants(limits: &Limits, family: Family, shape: &Shape) -> Vec<Variant> {
    let vectors = routing::longest_lane(shape, shape.op == Op::Allreduce).div_ceil(VECTOR_BYTES);
    let grid = |(blocks, threads): (u64, u64)| {
        let wanted = blocks.min(vectors.div_ceil(threads.min(limits.narrowest_block)));
        Variant { launches_late: true, ..limits.grid(family, wanted, threads, 1) }
    };
    GRIDS.into_iter().map(grid).unique().collect()
}

/// `own` has this rank's addresses of its buffers, and `all` their multicast addresses.
pub fn launch(mailboxes: &Mailboxes, shape: &Shape, me: usize, own: Buffers, all: Buffers) -> Args {
    let (source, target) = match shape.op {
        Op::Allgather => (own.input, all.output.piece(me, shape)),
        Op::ReduceScatter => (all.input.piece(me, shape), own.output),
        _ => (all.input.part(me, shape.ranks), all.output.part(me, shape.ranks)),
    };
    let args = MulticastArgs {
        bytes: source.bytes,
        source: source.at,
        target: target.at,
        reduce: shape.reduce as u32,
        target_is_multicast: (shape.op != Op::ReduceScatter).into(),
    };
    Args::new(args).array(MAX_RANKS, peers_of(me, shape.ranks).map(|peer| mailboxes.counters(peer)))
}
