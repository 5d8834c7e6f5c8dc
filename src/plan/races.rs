//! Finds data races between blocks, by vector clocks, while `progress` plays a launch.
//!
//! It errs towards order: a wait is taken to follow every signal so far, relaxed or not, and a block counts as one thread.
//! So a race that it reports can happen, and it can miss some.

use super::geometry::Geometry;
use super::model::{Action, Barrier, Buffer, Counter, Operand, Operation, Position, Stage, Transfer};
use std::collections::HashMap;
use std::ops::Range;

/// The clocks take the square of this.
const MOST_BLOCKS: usize = 2048;
/// Comparisons of accesses and of clock entries, after which it stops looking: about a tenth of a second.
const MOST_WORK: usize = 1 << 26;

/// For each block, how many of its operations are known to have finished.
type Clock = Vec<u32>;

/// What carries order from one block to another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Via {
    Counter(Counter),
    Barrier(Barrier),
    /// Any packets in this rank's scratch memory.
    Packets(usize),
    /// This rank's proxy, which serves all its blocks in one order.
    Proxy(usize),
}

struct Access {
    bytes: Range<u64>,
    block: usize,
    /// The block's own entry in its clock.
    time: u32,
    position: Position,
}

/// A rank, and one of its buffers.
type Memory = (usize, Buffer);

pub struct Races<'a> {
    geometry: &'a Geometry<'a>,
    clocks: Vec<Clock>,
    released: HashMap<Via, Clock>,
    /// By whether they write.
    accesses: HashMap<(Memory, bool), Vec<Access>>,
    work: usize,
}

fn join(clock: &mut Clock, other: &Clock) {
    clock.iter_mut().zip(other).for_each(|(own, other)| *own = (*own).max(*other));
}

impl<'a> Races<'a> {
    /// `None` where the plan has too many blocks.
    pub fn new(geometry: &'a Geometry<'a>) -> Option<Self> {
        let blocks = Some(geometry.plan.blocks().count()).filter(|&blocks| blocks <= MOST_BLOCKS)?;
        let clocks = vec![vec![0; blocks]; blocks];
        Some(Self { geometry, clocks, released: HashMap::new(), accesses: HashMap::new(), work: 0 })
    }

    /// Call whenever a block comes to an operation.
    pub fn reach(&mut self, block: usize, operation: &Operation) {
        if let Action::Barrier(barrier) = operation.action {
            self.release(block, Via::Barrier(barrier));
        }
    }

    /// Call once it has run.
    pub fn run(&mut self, block: usize, stage: &Stage, iteration: u64, operation: &Operation) -> Result<(), String> {
        if self.work > MOST_WORK {
            return Ok(());
        }
        let Operation { action, position, .. } = operation;
        let transfers = action.transfers();
        let packets = |operand: &Operand| operand.packets.then_some(Via::Packets(operand.rank));
        let proxy = matches!(action, Action::Post(_)).then_some(Via::Proxy(position.rank));
        let waits = match action {
            Action::Barrier(barrier) => vec![Via::Barrier(*barrier)],
            Action::Await { counters, .. } => counters.iter().copied().map(Via::Counter).collect(),
            _ => transfers.iter().flat_map(|transfer| &transfer.sources).filter_map(packets).chain(proxy).collect(),
        };
        waits.into_iter().for_each(|via| self.acquire(block, via));
        self.clocks[block][block] += 1;

        for transfer in transfers {
            let geometry = self.geometry;
            let place = |operand| place_of(geometry, stage, iteration, transfer, operand);
            let sources: Vec<_> = transfer.sources.iter().filter_map(place).collect();
            // In place, a copy onto itself changes nothing.
            let changes = |target: &_| transfer.sources.len() > 1 || !sources.contains(target);
            let targets: Vec<_> = transfer.destinations.iter().filter_map(place).filter(changes).collect();
            for (places, writes) in [(sources, false), (targets, true)] {
                places
                    .into_iter()
                    .try_for_each(|(memory, bytes)| self.access(block, *position, memory, bytes, writes))?;
            }
        }
        let sent = transfers.iter().flat_map(|transfer| &transfer.destinations).filter_map(packets);
        let signals = action.raised().iter().copied().map(Via::Counter);
        sent.chain(signals).chain(proxy).for_each(|via| self.release(block, via));
        Ok(())
    }

    fn acquire(&mut self, block: usize, via: Via) {
        self.work += self.clocks.len();
        if let Some(released) = self.released.get(&via) {
            join(&mut self.clocks[block], released);
        }
    }

    fn release(&mut self, block: usize, via: Via) {
        self.work += self.clocks.len();
        if self.work <= MOST_WORK {
            let clock = &self.clocks[block];
            join(self.released.entry(via).or_insert_with(|| clock.clone()), clock);
        }
    }

    /// Only a read and a write can race here: two blocks that write one place mostly write the same there.
    fn access(
        &mut self,
        block: usize,
        position: Position,
        memory: Memory,
        bytes: Range<u64>,
        writes: bool,
    ) -> Result<(), String> {
        let clock = &self.clocks[block];
        let others = self.accesses.get(&(memory, !writes)).map_or(&[][..], Vec::as_slice);
        self.work += others.len();
        let races = |other: &&Access| {
            other.bytes.start < bytes.end && bytes.start < other.bytes.end && clock[other.block] < other.time
        };
        if let Some(other) = others.iter().find(races) {
            let (reader, writer) = if writes { (other.position, position) } else { (position, other.position) };
            let (rank, buffer) = memory;
            return Err(reader.error(format!(
                "data race: it reads byte {} of rank {rank}'s {buffer}, which {writer} writes, \
                 and no signal, semaphore or barrier orders the two",
                bytes.start.max(other.bytes.start)
            )));
        }
        let access = Access { bytes, block, time: clock[block], position };
        self.accesses.entry((memory, writes)).or_default().push(access);
        Ok(())
    }
}

/// The plain data that one iteration touches, if any. In place, the smaller buffer is a piece of the larger.
fn place_of(
    geometry: &Geometry,
    stage: &Stage,
    iteration: u64,
    transfer: &Transfer,
    operand: &Operand,
) -> Option<(Memory, Range<u64>)> {
    let plan = geometry.plan;
    let length = geometry.length(transfer);
    let step = stage.step(length);
    let done = iteration * step;
    if operand.packets || done >= length {
        return None;
    }
    let (buffer, shift) = match operand.buffer {
        Buffer::Scratch => (Buffer::Scratch, geometry.scratch_wrap.map_or(done, |wrap| done % wrap)),
        buffer if plan.in_place => {
            let larger = if plan.divisor(Buffer::Input) > 1 { Buffer::Output } else { Buffer::Input };
            let pieces = plan.divisor(buffer);
            (larger, done + operand.rank as u64 % pieces * (geometry.size / pieces))
        }
        buffer => (buffer, done),
    };
    let start = geometry.start(transfer, operand) + shift;
    Some(((operand.rank, buffer), start..start + step.min(length - done)))
}
