//! A plan at one size: chunks become bytes. A `Geometry` exists only if every access lies inside its buffer.

use super::model::{Buffer, Operand, Plan, Slice, Stage, Transfer};
use crate::model::Packet;
use crate::units::{self, GIB, MAX_SIZE, MIB};
use num_integer::{gcd, lcm};
use std::ops::Range;

/// All the scratch memory of a plan with `reuse_resources`.
const REUSED_SCRATCH: u64 = 64 * MIB;
/// What an operation moves at a time, which the kernel counts in 32 bits.
const MAX_MOVE: u64 = 2 * GIB;
const MAX_ITERATIONS: u64 = u16::MAX as u64;
/// Operations in one launch, over all ranks: what the search for deadlocks walks through in about a second.
const MAX_STEPS: u64 = 1 << 24;

#[derive(Clone, Copy, Debug)]
pub struct Geometry<'a> {
    pub(super) plan: &'a Plan,
    /// Bytes in the larger of input and output.
    pub(super) size: u64,
    pub(super) packet: Packet,
    chunk: u64,
    /// The most that a scratch chunk holds when scratch memory is reused. A pipeline's offset wraps there.
    pub(super) scratch_wrap: Option<u64>,
}

impl Plan {
    /// Sizes must be multiples of this.
    pub fn size_step(&self) -> u64 {
        let parts = if self.op.has_pieces() { self.rank_count() as u64 } else { 1 };
        self.alignment * lcm(self.chunks, parts)
    }

    /// Sizes that the plan takes, each near one of `wanted`, which is sorted. Never none.
    pub fn sizes_near(&self, wanted: &[u64]) -> Vec<u64> {
        let near =
            |&size: &u64| (size.min(*self.sizes.end()) / self.size_step() * self.size_step()).max(self.smallest_size());
        let mut sizes: Vec<_> = wanted.iter().map(near).filter(|&size| self.at(size, Packet::Ll8).is_ok()).collect();
        sizes.dedup();
        if sizes.is_empty() { vec![self.smallest_size()] } else { sizes }
    }

    pub(super) fn smallest_size(&self) -> u64 {
        (*self.sizes.start()).clamp(1, MAX_SIZE + 1).next_multiple_of(self.size_step())
    }

    /// The plan at `size`, or the rule that the size breaks.
    pub fn at(&self, size: u64, packet: Packet) -> Result<Geometry<'_>, String> {
        let step = self.size_step();
        if size < *self.sizes.start() {
            return Err(format!("the plan's min_message_size is {} bytes", self.sizes.start()));
        }
        if size > MAX_SIZE.min(*self.sizes.end()) {
            return Err(format!("the plan's max_message_size is {} bytes", MAX_SIZE.min(*self.sizes.end())));
        }
        if size == 0 || !size.is_multiple_of(step) {
            let chunks = step / self.alignment;
            let alignment = self.alignment;
            return Err(format!(
                "the plan needs a multiple of {step} bytes (chunks × alignment: {chunks} × {alignment})"
            ));
        }
        let scratch_wrap = self.reuse_scratch.then(|| {
            let half = REUSED_SCRATCH >> u32::from(self.double_scratch);
            half.div_ceil(self.most_scratch_chunks().max(1)).next_multiple_of(self.alignment)
        });
        let geometry = Geometry { plan: self, size, packet, chunk: size / self.chunks, scratch_wrap };
        geometry.check_length()?;
        geometry.check_accesses()?;
        Ok(geometry)
    }

    pub(super) fn most_scratch_chunks(&self) -> u64 {
        self.ranks.iter().map(|rank| rank.scratch_chunks).max().unwrap_or(0)
    }
}

impl Geometry<'_> {
    /// How far apart the two halves of double scratch memory are; 0 without it.
    pub fn scratch_half(&self) -> u64 {
        if self.plan.double_scratch { self.scratch_bytes() / 2 } else { 0 }
    }

    /// The scratch memory that each rank needs.
    pub fn scratch_bytes(&self) -> u64 {
        let half = (self.plan.most_scratch_chunks() * self.stride(Buffer::Scratch)) << u32::from(self.plan.packets);
        half.next_multiple_of(256) << u32::from(self.plan.double_scratch)
    }

    fn stride(&self, buffer: Buffer) -> u64 {
        self.scratch_wrap.filter(|_| buffer == Buffer::Scratch).map_or(self.chunk, |wrap| wrap.min(self.chunk))
    }

    pub(super) fn scratch_chunk(&self, offset: u64) -> u64 {
        offset / self.stride(Buffer::Scratch)
    }

    pub(super) fn iterations(&self, stage: &Stage) -> u64 {
        let Some(pipeline) = stage.pipeline else { return 1 };
        self.chunk.saturating_mul(pipeline.num_chunks.into()).div_ceil(pipeline.unit_size)
    }

    /// The bytes of an operand that fall to one block of a group.
    fn share(&self, operand: &Operand, Slice { index, count }: Slice) -> Range<u64> {
        let units = operand.size * self.chunk / self.plan.alignment;
        let count = u64::from(count);
        let edge = |index: u64| (index * (units / count) + index.min(units % count)) * self.plan.alignment;
        edge(index.into())..edge(u64::from(index) + 1)
    }

    /// The bytes of payload that a transfer moves, over all iterations that it has data for.
    pub(super) fn length(&self, transfer: &Transfer) -> u64 {
        let share = self.share(&transfer.sources[0], transfer.slice);
        share.end - share.start
    }

    /// Where an operand begins in its buffer, in bytes of payload.
    pub(super) fn start(&self, transfer: &Transfer, operand: &Operand) -> u64 {
        operand.index * self.stride(operand.buffer) + self.share(operand, transfer.slice).start
    }

    /// How far past its start an operand is touched.
    fn reach(&self, stage: &Stage, length: u64, buffer: Buffer) -> u64 {
        let Some(pipeline) = stage.pipeline else { return length };
        let unit = pipeline.unit_size;
        let moved = length.min(self.iterations(stage).saturating_mul(unit));
        match self.scratch_wrap {
            // Wrapped offsets are multiples of the common divisor.
            Some(wrap) if buffer == Buffer::Scratch => moved.min((wrap - gcd(wrap, unit)).saturating_add(unit)),
            _ => moved,
        }
    }

    fn check_length(&self) -> Result<(), String> {
        let mut steps = 0;
        for stage in self.plan.stages() {
            let iterations = self.iterations(stage);
            if iterations > MAX_ITERATIONS {
                return Err(format!("a pipeline would repeat {iterations} times; the limit is {MAX_ITERATIONS}"));
            }
            steps += iterations * stage.operations.len() as u64;
        }
        if steps > MAX_STEPS {
            return Err(format!("a launch would run {steps} operations; the limit is {MAX_STEPS}"));
        }
        Ok(())
    }

    fn check_accesses(&self) -> Result<(), String> {
        for stage in self.plan.stages() {
            for operation in &stage.operations {
                for transfer in operation.action.transfers() {
                    let check = |operand| self.check_access(stage, transfer, operand);
                    transfer.operands().try_for_each(check).map_err(|error| operation.position.error(error))?;
                }
            }
        }
        Ok(())
    }

    fn check_access(&self, stage: &Stage, transfer: &Transfer, operand: &Operand) -> Result<(), String> {
        let &Operand { rank, buffer, index, size, .. } = operand;
        let start = self.start(transfer, operand);
        let length = self.length(transfer);
        let stride = self.stride(buffer);
        let reach = self.reach(stage, length, buffer);
        if reach == 0 {
            return Ok(());
        }
        if stride < self.chunk && start + reach > (index + size) * stride {
            let stride = units::size(stride);
            let chunk = units::size(self.chunk);
            return Err(format!(
                "reuse_resources leaves {stride} for a scratch chunk of {chunk}, and this overruns it"
            ));
        }
        if start + reach > self.plan.chunks_in(rank, buffer) * stride {
            return Err(format!("it would run past the end of rank {rank}'s {buffer}"));
        }
        if stage.step(length) > MAX_MOVE {
            return Err(format!("an operation moves at most {} at a time", units::size(MAX_MOVE)));
        }
        // In place, the smaller buffer is one of the larger's pieces.
        let piece = if self.plan.in_place { self.size / self.plan.divisor(buffer) } else { 0 };
        if transfer.has_packets() && self.packet == Packet::Ll16 && !(start | length | piece).is_multiple_of(8) {
            return Err(
                "ll16 packets need offsets and lengths that are multiples of 8 bytes; ll8 packets need 4".into()
            );
        }
        Ok(())
    }
}
