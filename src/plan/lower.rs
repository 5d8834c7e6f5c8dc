//! From a plan at one size to one rank's programs: plain addresses and byte counts, and nothing left to look up.

use super::counters::CounterLayout;
use super::geometry::Geometry;
use super::model::{Action, Block, Buffer, Counter, Operand, Operation, Post, Stage, Transfer};
use super::program::{self, FenceScope, Head, Kind};
use super::switches::SwitchGroup;
use crate::model::Packet;
use bytemuck::NoUninit;
use std::collections::BTreeMap;

/// One rank's buffers, as the rank that runs the program addresses them.
#[derive(Clone, Copy, Debug)]
pub struct Buffers {
    pub input: u64,
    pub output: u64,
    pub scratch: u64,
}

pub struct Memory<'a> {
    /// Every rank's.
    pub buffers: &'a [Buffers],
    pub shared_counters: &'a [u64],
    pub private_counters: u64,
    pub layout: &'a CounterLayout,
    pub proxy: ProxyQueue,
    /// Empty where switch operations are emulated.
    pub multicast: &'a Multicast,
}

/// The multicast address of each group's memory.
pub type Multicast = BTreeMap<SwitchGroup, u64>;

/// Where a plan with port channels posts its requests, and the private words that number them.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProxyQueue {
    pub entries: u64,
    pub tickets: u64,
}

/// The programs of one rank's blocks, each padded to the same length.
pub struct Programs {
    pub code: Vec<u8>,
    pub bytes_each: u32,
}

impl Geometry<'_> {
    pub fn lower(&self, rank: usize, memory: &Memory) -> Programs {
        let has_switches = self.plan.has_switches();
        let lowering = Lowering { geometry: self, memory, packet_writers: self.packet_writers(rank), has_switches };
        let mut programs: Vec<_> = self.plan.ranks[rank].blocks.iter().map(|block| lowering.block(block)).collect();
        let bytes_each = programs.iter().map(Vec::len).fold(0, usize::max);
        assert!(bytes_each <= program::MAX_PROGRAM_BYTES, "the format's limits bound a program's length");
        programs.iter_mut().for_each(|program| program.resize(bytes_each, 0));
        Programs { code: programs.concat(), bytes_each: bytes_each as u32 }
    }

    /// Which rank writes the packets from each offset of `rank`'s scratch payload on.
    fn packet_writers(&self, rank: usize) -> BTreeMap<u64, usize> {
        let mut writers = BTreeMap::new();
        for operation in self.plan.operations() {
            for transfer in operation.action.transfers().iter().filter(|transfer| self.length(transfer) > 0) {
                let packets = transfer.destinations.iter().filter(|to| to.packets && to.rank == rank);
                writers.extend(packets.map(|to| (self.start(transfer, to), operation.position.rank)));
            }
        }
        writers
    }
}

/// A counter, with the position in the list if it is raised: raises are counted for each slot, and waits together.
type Use = (Counter, Option<usize>);

fn uses(operation: &Operation) -> Vec<Use> {
    match &operation.action {
        Action::Await { counters, .. } => counters.iter().map(|&counter| (counter, None)).collect(),
        action => action.raised().iter().enumerate().map(|(lane, &to)| (to, Some(lane))).collect(),
    }
}

#[derive(Default)]
struct Counts(BTreeMap<Use, u32>);

impl Counts {
    fn add(&mut self, operations: &[Operation], times: u64) {
        for key in operations.iter().flat_map(uses) {
            self.bump(key, times as u32);
        }
    }

    fn bump(&mut self, key: Use, by: u32) -> u32 {
        let count = self.0.entry(key).or_default();
        *count += by;
        *count
    }
}

/// Tells which use of a counter, among a block's uses of it, an operation is.
#[derive(Default)]
struct Numbering {
    per_launch: Counts,
    per_iteration: Counts,
    so_far: Counts,
}

#[derive(Default)]
struct Code(Vec<u8>);

impl Code {
    fn push<I: NoUninit, T: NoUninit>(&mut self, kind: Kind, last: bool, instruction: impl Fn(Head) -> I, tail: &[T]) {
        let length = (size_of::<I>() + size_of_val(tail)) as u32;
        self.0.extend(bytemuck::bytes_of(&instruction(Head { kind, ends_operation: last.into(), length })));
        self.0.extend(bytemuck::cast_slice(tail));
    }

    fn push_alone<I: NoUninit>(&mut self, kind: Kind, instruction: impl Fn(Head) -> I) {
        self.push::<I, u8>(kind, kind != Kind::Repeat, instruction, &[]);
    }
}

struct Lowering<'a> {
    geometry: &'a Geometry<'a>,
    memory: &'a Memory<'a>,
    packet_writers: BTreeMap<u64, usize>,
    has_switches: bool,
}

impl Lowering<'_> {
    fn block(&self, block: &Block) -> Vec<u8> {
        let mut code = Code(bytemuck::bytes_of(&program::Preamble::default()).to_vec());
        let mut numbering = Numbering::default();
        let stages = block.stages.iter().map(|stage| (stage, self.geometry.iterations(stage)));
        let stages: Vec<_> =
            stages.filter(|&(stage, iterations)| iterations > 0 && !stage.operations.is_empty()).collect();
        stages.iter().for_each(|&(stage, iterations)| numbering.per_launch.add(&stage.operations, iterations));
        for (stage, iterations) in stages {
            let start = code.0.len() as u32;
            numbering.per_iteration = Counts::default();
            numbering.per_iteration.add(&stage.operations, 1);
            for operation in &stage.operations {
                self.operation(&mut code, &mut numbering, stage, operation);
            }
            if let Some(pipeline) = stage.pipeline.filter(|_| iterations > 1) {
                numbering.so_far.add(&stage.operations, iterations - 1);
                let iterations = iterations as u32;
                let scratch_wrap = self.geometry.scratch_wrap.unwrap_or(u64::MAX);
                let scratch_step = pipeline.unit_size % scratch_wrap;
                let repeat = |head| program::Repeat { head, iterations, start, scratch_step, scratch_wrap };
                code.push_alone(Kind::Repeat, repeat);
            }
        }
        code.push_alone(Kind::End, |head| program::Bare { head, unused: 0 });
        code.0
    }

    fn operation(&self, code: &mut Code, numbering: &mut Numbering, stage: &Stage, operation: &Operation) {
        match &operation.action {
            Action::SyncBlock => code.push_alone(Kind::SyncBlock, |head| program::Bare { head, unused: 0 }),
            &Action::Barrier(barrier) => {
                let arrivals = self.memory.private_counters + self.memory.layout.barrier(barrier);
                let blocks = barrier.blocks.into();
                code.push_alone(Kind::Barrier, |head| program::Barrier { head, arrivals, blocks, unused: 0 });
            }
            Action::Raise { counters, relaxed } | Action::Await { counters, relaxed } => {
                let kind = if matches!(operation.action, Action::Raise { .. }) { Kind::Raise } else { Kind::Await };
                let scope = match counters.first() {
                    Some(Counter::Semaphore { .. }) => FenceScope::Device,
                    // Plans count on a switch's stores arriving before a later signal, which only a release ensures.
                    _ if *relaxed && !self.has_switches => FenceScope::Relaxed,
                    _ => FenceScope::System,
                };
                let lower = |key| self.counter(numbering, operation.position.block, key);
                let tail: Vec<_> = uses(operation).into_iter().map(lower).collect();
                code.push(kind, true, |head| program::Signals { head, counters: tail.len() as u32, scope }, &tail);
            }
            Action::Move(transfers) if transfers[0].by_switch && !self.memory.multicast.is_empty() => {
                self.switch(code, stage, &transfers[0], operation.position.rank);
            }
            Action::Move(transfers) => {
                for (index, transfer) in transfers.iter().enumerate() {
                    self.transfer(code, stage, transfer, index + 1 == transfers.len());
                }
            }
            Action::Post(post) => {
                let lower = |key| self.counter(numbering, operation.position.block, key);
                self.post(code, stage, post, &uses(operation).into_iter().map(lower).collect::<Vec<_>>());
            }
        }
    }

    fn post(&self, code: &mut Code, stage: &Stage, post: &Post, signals: &[program::Counter]) {
        if post.awaits_packets {
            // A move to nowhere only waits.
            self.transfer(code, stage, &Transfer { destinations: Vec::new(), ..post.transfers[0].clone() }, false);
            code.push::<_, u8>(Kind::SyncBlock, false, |head| program::Bare { head, unused: 0 }, &[]);
        }
        let request = |lane: usize| program::Request {
            signal: signals.get(lane).copied().unwrap_or_default(),
            ..post.transfers.get(lane).map(|transfer| self.copy(stage, transfer)).unwrap_or_default()
        };
        let tail: Vec<_> = (0..post.channels.len()).map(request).collect();
        let ProxyQueue { entries: queue, tickets } = self.memory.proxy;
        let requests = tail.len() as u32;
        code.push(
            Kind::Post,
            true,
            |head| program::Post { head, requests, flush: post.flush.into(), queue, tickets },
            &tail,
        );
    }

    /// The copy engine takes packets with their flags.
    fn copy(&self, stage: &Stage, transfer: &Transfer) -> program::Request {
        let from = self.operand(transfer, &transfer.sources[0]);
        let to = self.operand(transfer, &transfer.destinations[0]);
        let bytes = self.geometry.length(transfer) << from.packets;
        program::Request {
            from: from.address,
            to: to.address,
            bytes,
            step_words: (stage.step(bytes) / 4) as u32,
            from_region: from.region,
            to_region: to.region,
            signal: program::Counter::default(),
        }
    }

    fn counter(&self, numbering: &mut Numbering, block: usize, key @ (counter, lane): Use) -> program::Counter {
        let placement = self.memory.layout.counter(counter);
        let (memory, peer) = match counter {
            Counter::Channel { from, to, .. } => (self.memory.shared_counters[to], from),
            Counter::Semaphore { rank, .. } => (self.memory.private_counters, rank),
        };
        let counted = program::Counter {
            address: memory + placement.offset,
            tickets: 0,
            slots: placement.slots.len() as u16,
            peer: peer as u16,
            first: numbering.so_far.bump(key, 1) as i32,
            per_iteration: numbering.per_iteration.0[&key],
            per_launch: numbering.per_launch.0[&key],
        };
        let initial = counter.initial() as i32;
        match (lane, placement.tickets) {
            (Some(lane), _) => {
                program::Counter { address: counted.address + 8 * placement.slots[&(block, lane)], ..counted }
            }
            (None, None) => program::Counter { first: counted.first - initial, ..counted },
            (None, Some(tickets)) => {
                let tickets = self.memory.private_counters + tickets;
                program::Counter { tickets, first: 1 - initial, per_iteration: 0, per_launch: 0, ..counted }
            }
        }
    }

    fn transfer(&self, code: &mut Code, stage: &Stage, transfer: &Transfer, last: bool) {
        let bytes = self.geometry.length(transfer);
        let step = stage.step(bytes);
        let operands: Vec<_> = transfer.operands().map(|operand| self.operand(transfer, operand)).collect();
        let strides = if step < bytes { step | self.geometry.scratch_wrap.unwrap_or(0) } else { 0 };
        let aligned = operands.iter().fold(bytes | strides, |bits, operand| bits | operand.address).is_multiple_of(16);
        let kind = match (transfer.has_packets(), self.geometry.packet) {
            (true, Packet::Ll8) => Kind::MoveLl8,
            (true, _) => Kind::MoveLl16,
            (false, _) if aligned => Kind::MoveVectors,
            (false, _) => Kind::MoveWords,
        };
        let sources = transfer.sources.len() as u32;
        let destinations = transfer.destinations.len() as u32;
        code.push(kind, last, |head| program::Move { head, sources, destinations, bytes, step }, &operands);
    }

    fn switch(&self, code: &mut Code, stage: &Stage, transfer: &Transfer, rank: usize) {
        let on_all =
            |side: &[Operand]| self.operand_in(self.memory.multicast[&SwitchGroup::of(rank, side)], transfer, &side[0]);
        let (kind, source) = match &transfer.sources[..] {
            [only] => {
                (if only.packets { Kind::SwitchPackets } else { Kind::SwitchStore }, self.operand(transfer, only))
            }
            all => (Kind::SwitchReduce, on_all(all)),
        };
        let bytes = self.geometry.length(transfer);
        let one_to_one = |head| program::Move { head, sources: 1, destinations: 1, bytes, step: stage.step(bytes) };
        code.push(kind, true, one_to_one, &[source, on_all(&transfer.destinations)]);
    }

    fn operand(&self, transfer: &Transfer, operand: &Operand) -> program::Operand {
        let buffers = &self.memory.buffers[operand.rank];
        let base = match operand.buffer {
            Buffer::Input => buffers.input,
            Buffer::Output => buffers.output,
            Buffer::Scratch => buffers.scratch,
        };
        self.operand_in(base, transfer, operand)
    }

    fn operand_in(&self, base: u64, transfer: &Transfer, operand: &Operand) -> program::Operand {
        let start = self.geometry.start(transfer, operand);
        program::Operand {
            address: base + (start << u32::from(operand.packets)),
            region: operand.buffer as u16,
            packets: operand.packets.into(),
            peer: self.packet_writers.range(..=start).next_back().map_or(operand.rank, |(_, &writer)| writer) as u32,
        }
    }
}
