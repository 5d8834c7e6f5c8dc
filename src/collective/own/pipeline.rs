//! Launches of the pipeline kernel, which runs the staged and ring algorithms. Mirrors kernels/include/pipeline.h.

use super::args::{Args, KernelName, MAX_RANKS};
use super::eligibility::Links;
use super::limits::Limits;
use super::mailboxes::PeerCounters;
use super::variants::{Algorithm, Family, ROW_BYTES, Variant};
use crate::backend::Address;
use crate::collective::shape::Shape;
use crate::units::KIB;
use bytemuck::{Pod, Zeroable};
use itertools::Itertools;

const SLOTS: u64 = 3;
const THREADS: u64 = 512;
const MAX_MOVES: usize = 2 * MAX_RANKS;
const MAX_OPERANDS: usize = 6 * MAX_RANKS;
/// The widest wave, so that all of its threads take the same move.
const FEWEST_THREADS_PER_MOVE: u32 = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Phase {
    end: u32,
    threads_per_move: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PipelineArgs {
    chunks: u32,
    greatest_lag: u32,
    chunk_bytes: u32,
    reduce: u32,
    peer_count: u32,
    unused: u32,
    phases: [Phase; 3],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ChunkMove {
    bytes: u64,
    mailboxes: u32,
    lag: u8,
    first_operand: u8,
    sources: u8,
    targets: u8,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    /// In the rank's own input or output.
    Buffer(Address),
    /// A lane of a mailbox.
    Mailbox(Address),
}

/// Reduces its sources, or copies the only one, into all of its targets, `lag` steps behind the first moves.
pub struct Move {
    pub lag: usize,
    pub bytes: u64,
    pub sources: Vec<Operand>,
    pub targets: Vec<Operand>,
}

impl Move {
    /// Phase 0 comes before the wait for the peers. A reduction of many sources has the whole block to itself.
    fn phase(&self, sends_first: bool) -> usize {
        match (self.lag, self.sources.len()) {
            (0, _) if sends_first => 0,
            (_, 3..) => 1,
            _ => 2,
        }
    }
}

/// One rank's part in an operation.
pub struct Schedule {
    pub moves: Vec<Move>,
    /// The ranks that it sends to or receives from.
    pub peers: Vec<PeerCounters>,
    /// The most bytes, and the greatest lag, of any move on any rank.
    pub longest: u64,
    pub greatest_lag: usize,
}

pub fn kernel(shape: &Shape) -> KernelName {
    let module = format!("pipeline_{}", shape.dtype);
    KernelName { name: module.clone(), module }
}

/// A way to cut a move into chunks. More steps overlap more, and each costs a barrier.
#[derive(Clone, Copy)]
struct Cut {
    blocks: u64,
    steps: u64,
    longest_chunk: u64,
    sends_first: bool,
}

/// The grids to try, the likeliest first. `longest` is the most that one move takes, and `lane_room` what a lane may
/// take of a mailbox.
pub fn variants(limits: &Limits, links: Links, family: Family, longest: u64, lane_room: u64) -> Vec<Variant> {
    let cut =
        |blocks, steps, chunk_kib, sends_first| Cut { blocks, steps, longest_chunk: chunk_kib * KIB, sends_first };
    let whole_device = cut(limits.usual_blocks, 2, 64, true);
    let has_one_stage = family.algorithm == Algorithm::Staged && !family.two_shot;
    let likeliest = match links {
        Links::Fabric => whole_device,
        _ if longest <= 64 * KIB => cut(16, 1, 16, false),
        _ if has_one_stage => cut(32, 3, 12, true),
        _ => cut(32, 8, 16, false),
    };
    let cuts = [
        likeliest,
        cut(32, 16, 2, false),
        cut(limits.usual_blocks, 6, 12, true),
        cut(16, 8, 4, false),
        cut(8, 2, 32, false),
        whole_device,
        cut(4, 1, 64, false),
    ];
    let slot_room = lane_room / SLOTS;
    let variant = |cut: Cut| {
        let grid =
            limits.grid(family, cut.blocks.min(longest.div_ceil(2 * KIB)).min(slot_room / ROW_BYTES), THREADS, 1);
        let blocks = u64::from(grid.blocks);
        let wanted = longest.div_ceil(blocks * cut.steps).max(KIB).next_multiple_of(ROW_BYTES).min(cut.longest_chunk);
        let tile_bytes = wanted.min(slot_room / blocks / ROW_BYTES * ROW_BYTES);
        Variant { tile_bytes, sends_first: cut.sends_first && tile_bytes * blocks < longest, ..grid }
    };
    cuts.into_iter().map(variant).unique().collect()
}

/// The room that one lane takes in a mailbox.
pub fn lane_bytes(variant: &Variant) -> u64 {
    SLOTS * u64::from(variant.blocks) * variant.tile_bytes
}

pub fn launch(variant: &Variant, shape: &Shape, mut schedule: Schedule) -> Args {
    let moves = &mut schedule.moves;
    for Move { sources, targets, .. } in moves.iter_mut().filter(|one| one.sources.len() == 1) {
        targets.retain(|&target| target != sources[0]);
    }
    moves.retain(|one| one.bytes > 0 && !one.targets.is_empty());
    let phase_of = |one: &Move| one.phase(variant.sends_first);
    moves.sort_by_key(phase_of);
    let phases = [0, 1, 2].map(|phase| {
        let count = moves.iter().filter(|one| phase_of(one) == phase).count() as u32;
        Phase {
            end: moves.partition_point(|one| phase_of(one) <= phase) as u32,
            threads_per_move: (variant.threads / count.next_power_of_two()).max(FEWEST_THREADS_PER_MOVE),
        }
    });

    let mut operands = Vec::new();
    let mut encoded = Vec::new();
    for Move { lag, bytes, sources, targets } in moves.iter() {
        let first_operand = operands.len() as u8;
        let mut mailboxes = 0;
        for (index, &operand) in sources.iter().chain(targets).enumerate() {
            let (Operand::Buffer(address) | Operand::Mailbox(address)) = operand;
            operands.push(address);
            mailboxes |= u32::from(matches!(operand, Operand::Mailbox(_))) << index;
        }
        encoded.push(ChunkMove {
            bytes: *bytes,
            mailboxes,
            lag: *lag as u8,
            first_operand,
            sources: sources.len() as u8,
            targets: targets.len() as u8,
        });
    }
    let args = PipelineArgs {
        chunks: (schedule.longest.div_ceil(variant.tile_bytes) as u32).max(variant.blocks),
        greatest_lag: schedule.greatest_lag as u32,
        chunk_bytes: variant.tile_bytes as u32,
        reduce: shape.reduce as u32,
        peer_count: schedule.peers.len() as u32,
        unused: 0,
        phases,
    };
    Args::new(args).array(MAX_RANKS, schedule.peers).array(MAX_MOVES, encoded).array(MAX_OPERANDS, operands)
}
