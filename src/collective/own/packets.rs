//! Launches of the packet and sentinel algorithms. Mirrors kernels/include/exchange.h.

use super::args::{Args, KernelName, MAX_RANKS, kernel_ranks};
use super::limits::Limits;
use super::mailboxes::Mailboxes;
use super::variants::{Algorithm, Family, Variant};
use crate::backend::Address;
use crate::collective::routing::{self, Buffers, Exchange, Span, peers_of};
use crate::collective::shape::{Shape, VECTOR_BYTES};
use crate::model::Op;
use bytemuck::{Pod, Zeroable};
use itertools::Itertools;

const SENDER_BYTES: u64 = 512;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ExchangeArgs {
    inbox: Address,
    own: Address,
    result: Address,
    own_bytes: u32,
    longest: u32,
    buffer_bytes: u32,
    second_step: u32,
    is_ragged: u32,
    reduce: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Lane {
    send: Address,
    outbox: Address,
    receive: Address,
    send_bytes: u32,
    poll_bytes: u32,
    receive_bytes: u32,
    unused: u32,
}

/// The data in one 16-byte packet.
pub fn payload_bytes(algorithm: Algorithm) -> u64 {
    if algorithm == Algorithm::Sentinel { 16 } else { 8 }
}

/// The grids to try: with a thread for each packet of a lane if there is room, and otherwise as many as there is room for.
pub fn variants(limits: &Limits, family: Family, shape: &Shape) -> Vec<Variant> {
    let packets = routing::longest_lane(shape, family.two_shot).div_ceil(payload_bytes(family.algorithm));
    let grid = |threads: u64| {
        let narrowest = threads.min(limits.narrowest_block);
        let grid = limits.grid(family, packets.div_ceil(narrowest), threads, 1);
        Variant { has_thread_per_packet: u64::from(grid.blocks) * narrowest >= packets, ..grid }
    };
    let [usual, wider, narrower, widest] = limits.widths(packets, 32);
    let grids = [usual.max(64), wider, widest, usual, narrower, (2 * widest).min(256)].map(grid);
    let wide_enough = grids.into_iter().filter(|grid| grid.has_thread_per_packet).unique().collect_vec();
    if wide_enough.is_empty() { vec![grid(512)] } else { wide_enough }
}

/// How many lanes the kernel has. Only the general one loops over packets, or takes pieces too short to be aligned.
fn lane_count(variant: &Variant, shape: &Shape) -> usize {
    let is_aligned = !shape.op.has_pieces() || shape.piece().is_multiple_of(VECTOR_BYTES);
    if is_aligned && variant.has_thread_per_packet { kernel_ranks(shape.ranks) } else { MAX_RANKS }
}

pub fn kernel(variant: &Variant, shape: &Shape) -> KernelName {
    let lanes = lane_count(variant, shape);
    if !shape.op.reduces() {
        return KernelName { module: "move".into(), name: format!("packet_move_{lanes}") };
    }
    let module = format!("reduce_{}_{lanes}", shape.dtype);
    let scatters = variant.family.two_shot || shape.op == Op::ReduceScatter;
    KernelName {
        name: format!("{}_{}{module}", variant.family.algorithm, if scatters { "scatter_" } else { "" }),
        module,
    }
}

/// How one size uses the mailboxes.
pub struct Packets<'a> {
    mailboxes: &'a Mailboxes,
    family: Family,
    lane_count: usize,
    /// The most of each lane that one launch takes.
    window: u64,
    /// The room for one step in one of the two buffers.
    step_bytes: u64,
    /// An allreduce has both of its steps in one launch.
    steps_per_launch: u64,
}

impl<'a> Packets<'a> {
    pub fn new(mailboxes: &'a Mailboxes, variant: &Variant, shape: &Shape) -> Self {
        let family = variant.family;
        let lane_count = lane_count(variant, shape);
        let steps_per_launch = if family.two_shot && shape.op.reduces() { 2 } else { 1 };
        let row_bytes = SENDER_BYTES * lane_count as u64;
        let data_per_row = SENDER_BYTES / 16 * payload_bytes(family.algorithm);
        let wanted_rows = routing::longest_lane(shape, family.two_shot).div_ceil(data_per_row);
        let rows = wanted_rows.min(mailboxes.bytes / (2 * steps_per_launch * row_bytes));
        let window = rows * data_per_row;
        Self { mailboxes, family, lane_count, window, step_bytes: rows * row_bytes, steps_per_launch }
    }

    /// How much of a mailbox is used, and the word that marks it as empty.
    pub fn empty_mailbox(&self) -> (u64, u32) {
        let word = if self.family.algorithm == Algorithm::Sentinel { u32::MAX } else { 0 };
        (2 * self.steps_per_launch * self.step_bytes, word)
    }

    /// `readable` is any aligned private address, which a lane with nothing to send reads instead.
    pub fn launches(&self, shape: &Shape, me: usize, buffers: Buffers, readable: Address) -> Vec<Args> {
        let exchanges = routing::exchanges(shape, me, buffers, self.family.two_shot);
        let windows = |steps: &[Exchange]| {
            let offsets = (0..steps[0].longest.max(1)).step_by(self.window as usize);
            offsets.map(|offset| self.launch(shape, me, steps, offset, readable)).collect::<Vec<_>>()
        };
        exchanges.chunks(self.steps_per_launch as usize).flat_map(windows).collect()
    }

    /// The part of `steps` that lies in the window at `offset`.
    fn launch(&self, shape: &Shape, me: usize, steps: &[Exchange], offset: u64, readable: Address) -> Args {
        let window = |span: Span| match span.window(offset, self.window) {
            Span { bytes: 0, .. } => Span { at: readable, bytes: 0 },
            span => span,
        };
        let first = &steps[0];
        let last = &steps[steps.len() - 1];
        let mut lanes = vec![Lane::zeroed(); shape.ranks];
        for (index, peer) in peers_of(me, shape.ranks).enumerate() {
            let send = window(first.lanes[peer].send);
            lanes[index].send = send.at;
            lanes[index].send_bytes = send.bytes.max(1) as u32;
            lanes[index].outbox = self.mailboxes.of(peer) + SENDER_BYTES * me as u64;
            let receive = window(last.lanes[peer].receive);
            lanes[peer].receive = receive.at;
            lanes[peer].receive_bytes = receive.bytes as u32;
            lanes[peer].poll_bytes = receive.bytes.max(1) as u32;
        }
        let own = window(first.lanes[me].send);
        let result = window(first.lanes[me].receive);
        let longest = self.window.min(first.longest - offset);
        let args = ExchangeArgs {
            inbox: self.mailboxes.of(me),
            own: own.at,
            result: if first.reduces || result != own { result.at } else { 0 },
            own_bytes: own.bytes as u32,
            longest: longest.max(1) as u32,
            buffer_bytes: (self.steps_per_launch * self.step_bytes) as u32,
            second_step: if steps.len() == 2 { self.step_bytes as u32 } else { 0 },
            is_ragged: (!shape.piece().is_multiple_of(VECTOR_BYTES)).into(),
            reduce: shape.reduce as u32,
        };
        Args::new(args).array(self.lane_count, lanes)
    }
}
