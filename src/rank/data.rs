//! The kernels that every test uses, to fill, verify, copy and gate. Their arguments mirror kernels/modules/data.cpp.

use super::watch::Watch;
use super::{Kernel, POISON, Pattern, Rank, Values};
use crate::backend::{Address, Device, Grid, Stream};
use crate::error::Outcome;
use bytemuck::{Pod, Zeroable};
use std::cell::OnceCell;
use std::time::Duration;

const TILE_ELEMENTS: u64 = 4096;
const THREADS: u32 = 256;
/// Longer than queueing any batch takes, unless a call blocks until its work is done.
const GATE_HOLD: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Extent {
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
    element_bytes: u32,
}

impl Extent {
    pub fn new(base: Address, tally: Address, pattern: &Pattern) -> Self {
        let dtype = pattern.values.dtype;
        Self {
            base,
            tally,
            slot_bytes: pattern.slot_bytes,
            piece_elements: pattern.piece_bytes / dtype.bytes(),
            first_index: pattern.source_offset / dtype.bytes(),
            slots: pattern.slots,
            pieces: pattern.pieces,
            first_rank: pattern.first_rank as u32,
            ranks_combined: pattern.ranks_combined as u32,
            seed: pattern.seed,
            element_bytes: dtype.bytes() as u32,
        }
    }
}

#[derive(Clone, Copy)]
enum Walk {
    Fill,
    Verify,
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
    /// By `Walk`.
    walks: [Kernel<Extent>; 2],
    /// The same for a `Recipe`. Few runs need them, so they are loaded at their first use.
    any_type_walks: OnceCell<Outcome<[Kernel<Extent>; 2]>>,
    set: Kernel<SetArgs>,
    copy: Kernel<CopyArgs>,
    copy_deep: Kernel<CopyArgs>,
    copy_both: Kernel<[CopyArgs; 2]>,
    mark: Kernel<MarkArgs>,
    gate: Kernel<GateArgs>,
}

impl Kernels {
    pub fn load(device: &dyn Device) -> Outcome<Self> {
        Ok(Self {
            walks: [Kernel::load(device, "data", "fill")?, Kernel::load(device, "data", "verify")?],
            any_type_walks: OnceCell::new(),
            set: Kernel::load(device, "data", "set")?,
            copy: Kernel::load(device, "data", "copy")?,
            copy_deep: Kernel::load(device, "data", "copy_deep")?,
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

    fn walk(&self, walk: Walk, base: Address, pattern: &Pattern) -> Outcome {
        let Values { dtype, mask, turn_mask, recipe } = pattern.values;
        let extent = Extent::new(base, self.tally, pattern);
        let tiles = extent.piece_elements.div_ceil(TILE_ELEMENTS) * u64::from(extent.slots * extent.pieces);
        let launch = |kernels: &[Kernel<Extent>; 2], rest: &[u8]| {
            kernels[walk as usize].launch_with(&*self.stream, self.free_grid(tiles), &extent, rest)
        };
        let Some(recipe) = recipe else {
            return launch(
                &self.kernels.walks,
                bytemuck::bytes_of(&[mask, turn_mask, dtype as u32, pattern.reduce as u32]),
            );
        };
        let load = |name| Kernel::load(&*self.open.device, "any_type", name);
        let kernels = self.kernels.any_type_walks.get_or_init(|| Ok([load("fill_any")?, load("verify_any")?]));
        launch(kernels.as_ref().map_err(Clone::clone)?, bytemuck::bytes_of(&recipe))
    }

    pub fn fill(&self, base: Address, pattern: &Pattern) -> Outcome {
        self.walk(Walk::Fill, base, pattern)
    }

    /// Wrong elements go into the tally, which `inspect` and `sync_and_check` read.
    pub fn verify(&self, base: Address, pattern: &Pattern) -> Outcome {
        self.walk(Walk::Verify, base, pattern)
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

    /// Both addresses are multiples of 16. With `blocks`, the copy leaves the rest of the device to others, and each
    /// thread keeps several loads in flight, as a link's round trip needs.
    pub fn copy_by_kernel(
        &self,
        stream: &dyn Stream,
        to: Address,
        from: Address,
        bytes: u64,
        blocks: Option<u32>,
    ) -> Outcome {
        let whole = self.free_grid(bytes.div_ceil(16 * u64::from(THREADS)));
        let args = CopyArgs { to, from, bytes };
        match blocks {
            Some(blocks) => self.kernels.copy_deep.launch(stream, self.grid(blocks.min(whole.blocks), 1024), &args),
            None => self.kernels.copy.launch(stream, whole, &args),
        }
    }

    /// Two copies of `bytes` in one kernel, each given as target and source. With `blocks`, it leaves the rest of the
    /// device to others.
    pub fn copy_both(
        &self,
        stream: &dyn Stream,
        copies: [(Address, Address); 2],
        bytes: u64,
        blocks: Option<u32>,
    ) -> Outcome {
        let whole = self.free_grid((2 * bytes).div_ceil(16 * u64::from(THREADS)));
        let grid = blocks.map_or(whole, |blocks| self.grid(blocks.min(whole.blocks), 1024));
        self.kernels.copy_both.launch(stream, grid, &copies.map(|(to, from)| CopyArgs { to, from, bytes }))
    }

    /// The words at which all ranks' gates meet.
    pub fn arrivals(&self) -> Outcome<Address> {
        Ok(self.share(if self.index() == 0 { 8 * self.count() as u64 } else { 0 }, self.control_route())?[0])
    }

    /// Holds the stream until `open_gate(ticket)` and then, with `arrivals`, until all ranks have reached that gate.
    pub fn gate(&self, stream: &dyn Stream, arrivals: Option<Address>, ticket: u64) -> Outcome {
        let args = GateArgs {
            watch: self.watch(),
            arrivals: arrivals.unwrap_or(0),
            ticket,
            hold_ticks: self.ticks(GATE_HOLD.min(self.group.timeout() / 2)),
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
}
