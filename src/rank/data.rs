//! Filling, verifying and moving data on the device. The argument blocks mirror kernels/modules/data.cpp.

use super::watch::{STATUS_BYTES, Watch};
use super::{Kernel, Rank};
use crate::backend::{Address, Device, Grid, Stream};
use crate::error::{Fault, Outcome};
use crate::record::{Corruption, Dtype, Reduce, Route};
use bytemuck::{Pod, Zeroable};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub const STAGING_BYTES: u64 = 128 << 10;
pub const TALLY_BYTES: u64 = 40;
const TILE_ELEMENTS: u64 = 4096;
const THREADS: u32 = 256;
/// NaN as one float or two halves, and an integer larger than any in a pattern.
pub const POISON: u32 = 0x7fff_7fff;
/// What no kernel reports. Without it, a lost copy would leave an earlier, clean tally to be read.
const NOT_COPIED: u64 = 0xc3a5_c85c_97cb_3127;
/// Longer than queueing any batch takes, unless a call blocks until its work is done.
const GATE_HOLD: Duration = Duration::from_millis(100);

/// The numbers that patterns are drawn from.
#[derive(Clone, Copy)]
pub struct Values {
    dtype: Dtype,
    mask: u32,
    turn_mask: u32,
}

impl Values {
    /// For data that is only copied.
    pub const WORDS: Self = Self { dtype: Dtype::I32, mask: (1 << 30) - 1, turn_mask: 0 };

    pub fn mask(self) -> u32 {
        self.mask
    }

    /// As many as keep a sum over `ranks` exact until its last rounding. Where `partial_sums_round` to the element
    /// type, those must be exact too.
    pub fn for_sums(dtype: Dtype, ranks: usize, partial_sums_round: bool) -> Self {
        let element_bits = match dtype {
            Dtype::Bf16 => 8,
            Dtype::F16 => 11,
            Dtype::F32 | Dtype::I32 => 24,
        };
        let sum_bits: u32 = if partial_sums_round { element_bits } else { 24 };
        let rank_bits = ranks.next_power_of_two().ilog2();
        let value_bits = sum_bits.saturating_sub(rank_bits).min(element_bits);
        Self { dtype, mask: (1 << value_bits) - 1, turn_mask: (1 << rank_bits.saturating_sub(sum_bits)) - 1 }
    }
}

/// What memory should hold: slots of pieces of elements, different for every seed, slot, rank and index.
#[derive(Clone, Copy)]
pub struct Pattern {
    pub values: Values,
    pub seed: u32,
    pub slots: u32,
    pub slot_bytes: u64,
    pub pieces: u32,
    pub piece_bytes: u64,
    /// Where in its rank's data each piece begins, in bytes.
    pub source_offset: u64,
    /// Piece `p` reduces the data of `ranks_combined` ranks, from `first_rank + p` on.
    pub first_rank: usize,
    pub ranks_combined: usize,
    pub reduce: Reduce,
}

impl Pattern {
    /// One run of 32-bit words.
    pub fn words(bytes: u64, rank: usize, seed: u32) -> Self {
        Self {
            values: Values::WORDS,
            seed,
            slots: 1,
            slot_bytes: bytes,
            pieces: 1,
            piece_bytes: bytes,
            source_offset: 0,
            first_rank: rank,
            ranks_combined: 1,
            reduce: Reduce::Sum,
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PatternArgs {
    base: Address,
    tally: Address,
    slot_bytes: u64,
    piece_elements: u64,
    first_index: u64,
    slots: u32,
    pieces: u32,
    first_rank: u32,
    ranks_combined: u32,
    seed: u32,
    mask: u32,
    turn_mask: u32,
    dtype: u32,
    reduce: u32,
    unused: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SetArgs {
    base: Address,
    bytes: u64,
    word: u32,
    unused: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct CopyArgs {
    to: Address,
    from: Address,
    bytes: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MarkArgs {
    status: Address,
    mark: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GateArgs {
    watch: Watch,
    arrivals: Address,
    ticket: u64,
    hold_ticks: u64,
    rank: u32,
    ranks: u32,
}

pub(super) struct Kernels {
    fill: Kernel<PatternArgs>,
    verify: Kernel<PatternArgs>,
    set: Kernel<SetArgs>,
    copy: Kernel<CopyArgs>,
    copy_both: Kernel<[CopyArgs; 2]>,
    mark: Kernel<MarkArgs>,
    gate: Kernel<GateArgs>,
}

impl Kernels {
    pub fn load(device: &dyn Device) -> Outcome<Self> {
        Ok(Self {
            fill: Kernel::load(device, "data", "fill")?,
            verify: Kernel::load(device, "data", "verify")?,
            set: Kernel::load(device, "data", "set")?,
            copy: Kernel::load(device, "data", "copy")?,
            copy_both: Kernel::load(device, "data", "copy_both")?,
            mark: Kernel::load(device, "data", "mark")?,
            gate: Kernel::load(device, "data", "gate")?,
        })
    }
}

impl Rank<'_> {
    /// For kernels that wait for nothing. A block of one thread is a whole core, which more blocks would only divide.
    fn free_grid(&self, wanted_blocks: u64) -> Grid {
        let abilities = self.abilities();
        let most = if abilities.block_width < THREADS { abilities.multiprocessors } else { 1 << 23 };
        self.grid(wanted_blocks.clamp(1, most.into()) as u32, THREADS)
    }

    fn walk(&self, kernel: &Kernel<PatternArgs>, base: Address, pattern: &Pattern) -> Outcome {
        let Values { dtype, mask, turn_mask } = pattern.values;
        let args = PatternArgs {
            base,
            tally: self.tally,
            slot_bytes: pattern.slot_bytes,
            piece_elements: pattern.piece_bytes / dtype.bytes(),
            first_index: pattern.source_offset / dtype.bytes(),
            slots: pattern.slots,
            pieces: pattern.pieces,
            first_rank: pattern.first_rank as u32,
            ranks_combined: pattern.ranks_combined as u32,
            seed: pattern.seed,
            mask,
            turn_mask,
            dtype: dtype as u32,
            reduce: pattern.reduce as u32,
            unused: 0,
        };
        let tiles = args.piece_elements.div_ceil(TILE_ELEMENTS) * u64::from(args.slots * args.pieces);
        kernel.launch(&*self.stream, self.free_grid(tiles), &args)
    }

    pub fn fill(&self, base: Address, pattern: &Pattern) -> Outcome {
        self.walk(&self.kernels.fill, base, pattern)
    }

    /// Wrong elements go into the tally, which `inspect` and `settle` read.
    pub fn verify(&self, base: Address, pattern: &Pattern) -> Outcome {
        self.walk(&self.kernels.verify, base, pattern)
    }

    /// `base` is a multiple of 16, and `bytes` of 2.
    pub fn set(&self, base: Address, bytes: u64, word: u32) -> Outcome {
        let grid = self.free_grid(bytes.div_ceil(64 * u64::from(THREADS)));
        self.kernels.set.launch(&*self.stream, grid, &SetArgs { base, bytes, word, unused: 0 })
    }

    /// Writes what no pattern holds.
    pub fn poison(&self, base: Address, bytes: u64) -> Outcome {
        self.set(base, bytes, POISON)
    }

    /// Both addresses are multiples of 16. With `blocks`, the copy leaves the rest of the device to others.
    pub fn copy_by_kernel(
        &self,
        stream: &dyn Stream,
        to: Address,
        from: Address,
        bytes: u64,
        blocks: Option<u32>,
    ) -> Outcome {
        let whole = self.free_grid(bytes.div_ceil(16 * u64::from(THREADS)));
        let grid = blocks.map_or(whole, |blocks| self.grid(blocks.min(whole.blocks), 1024));
        self.kernels.copy.launch(stream, grid, &CopyArgs { to, from, bytes })
    }

    /// Two copies of `bytes` in one kernel, each given as target and source.
    pub fn copy_both(&self, stream: &dyn Stream, copies: [(Address, Address); 2], bytes: u64, blocks: u32) -> Outcome {
        self.kernels.copy_both.launch(
            stream,
            self.grid(blocks, 1024),
            &copies.map(|(to, from)| CopyArgs { to, from, bytes }),
        )
    }

    /// The words at which all ranks' gates meet, in shared host memory, which every device reaches.
    pub fn arrivals(&self) -> Outcome<Address> {
        Ok(self.share(if self.index() == 0 { 8 * self.count() as u64 } else { 0 }, Route::Host)?[0])
    }

    /// Holds the stream until `open_gate(ticket)` and then, with `arrivals`, until all ranks have reached that gate.
    pub fn gate(&self, stream: &dyn Stream, arrivals: Option<Address>, ticket: u64) -> Outcome {
        let args = GateArgs {
            watch: self.watch(),
            arrivals: arrivals.unwrap_or(0),
            ticket,
            hold_ticks: self.ticks(GATE_HOLD.min(self.group.patience() / 2)),
            rank: self.index() as u32,
            ranks: arrivals.map_or(0, |_| self.count() as u32),
        };
        self.kernels.gate.launch(stream, self.grid(1, 32), &args)
    }

    pub(super) fn mark(&self) -> Outcome<u64> {
        self.marks.set(self.marks.get() + 1);
        let args = MarkArgs { status: self.pinned_address, mark: self.marks.get() };
        self.kernels.mark.launch(&*self.stream, self.grid(1, 1), &args).map(|()| args.mark)
    }

    /// Where kernels report wrong words.
    pub fn tally(&self) -> Address {
        self.tally
    }

    pub fn clear_tally(&self) -> Outcome {
        self.set(self.tally, TALLY_BYTES, 0)
    }

    fn staging(&self) -> (Address, &[AtomicU64]) {
        (self.pinned_address + STATUS_BYTES, &self.pinned.words()[STATUS_BYTES as usize / 8..])
    }

    /// Finishes what is queued first.
    pub fn read_words(&self, from: Address, count: usize) -> Outcome<Vec<u64>> {
        let ((address, staging), mut words) = (self.staging(), Vec::with_capacity(count));
        while words.len() < count {
            let chunk = &staging[..staging.len().min(count - words.len())];
            chunk.iter().for_each(|word| word.store(NOT_COPIED, Ordering::Relaxed));
            self.stream.copy(address, from + 8 * words.len() as u64, 8 * chunk.len() as u64)?;
            self.finish()?;
            words.extend(chunk.iter().map(|word| word.load(Ordering::Relaxed)));
        }
        if words.contains(&NOT_COPIED) {
            return Err(Fault::failed("a copy from the device to the host finished without arriving"));
        }
        Ok(words)
    }

    pub fn write_words(&self, mut to: Address, words: &[u64]) -> Outcome {
        let (address, staging) = self.staging();
        for chunk in words.chunks(staging.len()) {
            chunk.iter().zip(staging).for_each(|(&word, staged)| staged.store(word, Ordering::Relaxed));
            self.stream.copy(to, address, 8 * chunk.len() as u64)?;
            self.finish()?;
            to += 8 * chunk.len() as u64;
        }
        Ok(())
    }

    /// Finishes, and gives the wrong data found since the last call, for a test that goes on after it.
    pub fn take_corruption(&self) -> Outcome<Option<Corruption>> {
        let corruption = self.read_tally()?;
        self.set(self.tally, TALLY_BYTES, 0).map(|()| corruption)
    }

    /// kernels/include/mismatch.h describes the words.
    pub(super) fn read_tally(&self) -> Outcome<Option<Corruption>> {
        let words = self.read_words(self.tally, TALLY_BYTES as usize / 8)?;
        let values = words[1..].iter().rev().fold(0, |values, part| values << 16 | part & 0xffff);
        let (count, offset) = (words[0], !words[1] >> 16);
        Ok((count > 0).then_some(Corruption { offset, expected: values >> 32, actual: values & 0xffff_ffff, count }))
    }
}
