//! Launches of the direct and pull algorithms. Mirrors kernels/include/direct.h.

use super::args::{Args, KernelName, MAX_RANKS, kernel_ranks};
use super::limits::Limits;
use super::mailboxes::Mailboxes;
use super::variants::{Algorithm, Family, ROW_BYTES, Variant};
use crate::backend::Address;
use crate::collective::routing::{self, Buffers, peers_of};
use crate::collective::shape::{Shape, VECTOR_BYTES};
use crate::model::{Op, Reduce};
use crate::units::{GIB, KIB, MIB};
use bytemuck::{Pod, Zeroable};
use itertools::Itertools;

/// A longer input takes longer to fetch than a barrier does, and only gets in the way.
const LONGEST_PREFETCHED_INPUT: u64 = 2 * MIB;
const LONGEST_PREFETCH_PER_BLOCK: u64 = 256 * KIB;
/// With fewer tiles for each block, claiming them costs more than it evens out.
const ROUNDS_FOR_CLAIMS: u64 = 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DirectArgs {
    bytes: u64,
    claims: Address,
    prefetch_from: Address,
    prefetch_bytes: u32,
    prefetch_per_block: u32,
    source_count: u32,
    target_count: u32,
    reduce: u32,
    tile_bytes: u32,
    tiles: u32,
    writes_to_peers: u32,
    launches_late: u32,
    overwrites_input: u32,
}

fn lane_count(shape: &Shape) -> usize {
    if shape.op.reduces() { kernel_ranks(shape.ranks) } else { MAX_RANKS }
}

pub fn kernel(variant: &Variant, shape: &Shape) -> KernelName {
    if shape.op.reduces() {
        let module = format!("reduce_{}_{}", shape.dtype, lane_count(shape));
        let form = if variant.pulls_once { "pull" } else { "direct" };
        let reduction = if shape.reduce == Reduce::Sum { "sum" } else { "min_max" };
        KernelName { name: format!("{form}_{reduction}_{}_{}", shape.dtype, lane_count(shape)), module }
    } else {
        KernelName { module: "move".into(), name: "direct_move".into() }
    }
}

/// What a thread loads from one source before it waits for any of it.
fn bytes_in_flight(shape: &Shape) -> u64 {
    VECTOR_BYTES * if shape.op.reduces() && shape.ranks > 2 { 1 } else { 4 }
}

/// Whether each rank writes only its own output.
fn pulls(algorithm: Algorithm, shape: &Shape) -> bool {
    algorithm == Algorithm::Pull || shape.op == Op::ReduceScatter
}

/// Whether the results must stay in registers until every peer has read the input that they replace.
fn holds_results(algorithm: Algorithm, shape: &Shape) -> bool {
    algorithm == Algorithm::Pull && shape.op == Op::Allreduce && shape.in_place
}

/// Up to one block for each round of loads, in one of `parts` parts of the room. A block has one tile, or with enough
/// rounds and `may_claim` claims a tile for each.
fn tiled(limits: &Limits, family: Family, shape: &Shape, threads: u64, parts: u64, may_claim: bool) -> Variant {
    let pulls = pulls(family.algorithm, shape);
    let (bytes, lanes) = routing::most_moved(shape, pulls);
    // A device with narrower blocks takes several rounds for one of another's, which held results rule out.
    let width = if holds_results(family.algorithm, shape) { threads.min(limits.narrowest_block) } else { threads };
    let round_bytes = width * bytes_in_flight(shape);
    let grid = limits.grid(family, (bytes * lanes).div_ceil(round_bytes), threads, parts);
    let blocks = u64::from(grid.blocks);
    let rounds = (bytes * lanes).div_ceil(blocks * round_bytes);
    let claims_tiles = may_claim && rounds >= ROUNDS_FOR_CLAIMS && blocks > 1;
    // Several lanes may not divide the blocks evenly. Over several rounds, a few tiles for each block then do.
    let divides_evenly = |tiles: &u64| (tiles * lanes).is_multiple_of(blocks);
    let tiles_per_lane =
        if rounds == 1 { (blocks / lanes).max(1) } else { (1..blocks).find(divides_evenly).unwrap_or(blocks) };
    let equal = bytes.div_ceil(tiles_per_lane).next_multiple_of(ROW_BYTES.min(limits.narrowest_block * VECTOR_BYTES));
    let variant = Variant {
        tile_bytes: if claims_tiles { round_bytes } else { equal.min(GIB) },
        claims_tiles,
        prefetches: can_prefetch(limits, shape) && rounds <= 2,
        launches_late: !pulls,
        ..grid
    };
    Variant { pulls_once: pulls && shape.op.reduces() && has_one_round(limits, &variant, shape, bytes), ..variant }
}

fn can_prefetch(limits: &Limits, shape: &Shape) -> bool {
    shape.input_bytes() <= LONGEST_PREFETCHED_INPUT.min(limits.cache_bytes / 4)
}

/// Whether each block has one tile of whole vectors, all of which fit in its registers.
fn has_one_round(limits: &Limits, variant: &Variant, shape: &Shape, bytes: u64) -> bool {
    let held = u64::from(variant.threads).min(limits.narrowest_block) * bytes_in_flight(shape);
    bytes.is_multiple_of(VECTOR_BYTES)
        && variant.tile_bytes.min(bytes) <= held
        && variant.tile_bytes * u64::from(variant.blocks) >= bytes
}

/// The grids to try, the likeliest first. Empty only where results would have to be held, and no grid can.
pub fn variants(limits: &Limits, family: Family, shape: &Shape) -> Vec<Variant> {
    let grid = |threads, parts, may_claim| tiled(limits, family, shape, threads, parts, may_claim);
    let (bytes, lanes) = routing::most_moved(shape, pulls(family.algorithm, shape));
    let [usual, wider, narrower, widest] = limits.widths(bytes * lanes / bytes_in_flight(shape), 128);
    let first = grid(usual, 1, true);
    let grids = [
        first,
        grid(narrower, 1, true),
        grid(wider, 1, true),
        grid(256, 1, true),
        Variant { launches_late: false, ..first },
        grid(narrower, 2, false),
        Variant { prefetches: can_prefetch(limits, shape) && !first.prefetches, ..first },
        Variant { launches_late: false, ..grid(256, 1, true) },
        grid(usual, 1, false),
        grid(usual, 2, false),
        grid(widest, 1, true),
        // A link may be full with far fewer blocks than a GPU has room for.
        grid(usual, 4, true),
    ];
    let is_possible = |grid: &Variant| !holds_results(family.algorithm, shape) || grid.pulls_once;
    grids.into_iter().filter(is_possible).unique().collect()
}

/// `all` holds every rank's buffers, and `claims` is a zeroed private word.
pub fn launch(
    mailboxes: &Mailboxes,
    variant: &Variant,
    shape: &Shape,
    me: usize,
    all: &[Buffers],
    claims: Address,
) -> Args {
    let pulls = pulls(variant.family.algorithm, shape);
    let transfer = if pulls { routing::pull(shape, me, all) } else { routing::direct(shape, me, all) };
    let lanes = if shape.op.reduces() { 1 } else { transfer.sources.len() as u64 };
    let input = all[me].input;
    let is_read = shape.op != Op::Broadcast || me == 0;
    let wanted = if variant.prefetches && is_read { input.bytes / VECTOR_BYTES * VECTOR_BYTES } else { 0 };
    let prefetch_bytes = wanted.min(LONGEST_PREFETCH_PER_BLOCK * u64::from(variant.blocks));
    let args = DirectArgs {
        bytes: transfer.bytes,
        claims: if variant.claims_tiles { claims } else { 0 },
        prefetch_from: input.at,
        prefetch_bytes: prefetch_bytes as u32,
        prefetch_per_block: prefetch_bytes.div_ceil(variant.blocks.into()).next_multiple_of(128) as u32,
        source_count: transfer.sources.len() as u32,
        target_count: transfer.targets.len() as u32,
        reduce: shape.reduce as u32,
        tile_bytes: variant.tile_bytes as u32,
        tiles: (transfer.bytes.div_ceil(variant.tile_bytes) * lanes) as u32,
        writes_to_peers: (!pulls).into(),
        launches_late: variant.launches_late.into(),
        overwrites_input: holds_results(variant.family.algorithm, shape).into(),
    };
    let length = lane_count(shape);
    let counters = peers_of(me, shape.ranks).map(|peer| mailboxes.counters(peer));
    Args::new(args).array(length, counters).array(length, transfer.sources).array(length, transfer.targets)
}
