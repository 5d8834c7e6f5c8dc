//! Filling memory with a pattern and verifying it, on the device. The arguments mirror kernels/modules/data.cpp.

use super::{Kernel, POISON, Pattern, Rank, THREADS, Values};
use crate::backend::{Address, Device};
use crate::error::Outcome;
use bytemuck::{Pod, Zeroable};
use std::cell::OnceCell;

const TILE_ELEMENTS: u64 = 4096;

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

pub(super) struct FillKernels {
    /// By `Walk`.
    walks: [Kernel<Extent>; 2],
    /// The same for a `Recipe`. Few runs need them, so they are loaded at their first use.
    any_type_walks: OnceCell<Outcome<[Kernel<Extent>; 2]>>,
    set: Kernel<SetArgs>,
}

impl FillKernels {
    pub fn load(device: &dyn Device) -> Outcome<Self> {
        Ok(Self {
            walks: [Kernel::load(device, "data", "fill")?, Kernel::load(device, "data", "verify")?],
            any_type_walks: OnceCell::new(),
            set: Kernel::load(device, "data", "set")?,
        })
    }
}

impl Rank<'_> {
    fn walk(&self, walk: Walk, base: Address, pattern: &Pattern) -> Outcome {
        let Values { dtype, mask, turn_mask, recipe } = pattern.values;
        let extent = Extent::new(base, self.tally, pattern);
        let tiles = extent.piece_elements.div_ceil(TILE_ELEMENTS) * u64::from(extent.slots * extent.pieces);
        let launch = |kernels: &[Kernel<Extent>; 2], rest: &[u8]| {
            kernels[walk as usize].launch_with(&*self.stream, self.free_grid(tiles), &extent, rest)
        };
        let Some(recipe) = recipe else {
            return launch(
                &self.fill_kernels.walks,
                bytemuck::bytes_of(&[mask, turn_mask, dtype as u32, pattern.reduce as u32]),
            );
        };
        let load = |name| Kernel::load(&*self.open.device, "any_type", name);
        let kernels = self.fill_kernels.any_type_walks.get_or_init(|| Ok([load("fill_any")?, load("verify_any")?]));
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
        self.fill_kernels.set.launch(&*self.stream, grid, &SetArgs { base, bytes, word, unused: 0 })
    }

    /// Writes what no pattern holds.
    pub fn poison(&self, base: Address, bytes: u64) -> Outcome {
        self.set(base, bytes, POISON)
    }
}
