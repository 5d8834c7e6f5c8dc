//! The data that tests send, which a device can both make and verify from a few numbers.

use super::recipe::{Recipe, masks_for_sums};
use crate::model::{Dtype, Reduce};

/// NaN as one float, two halves or four fp8, and larger than any whole number that our kernels reduce.
pub const POISON: u32 = 0x7fff_7fff;

/// The numbers that patterns are drawn from.
#[derive(Clone, Copy)]
pub struct Values {
    pub(super) dtype: Dtype,
    pub mask: u32,
    pub(super) turn_mask: u32,
    /// Replaces the masks, for a type or a reduction that our kernels lack.
    pub(super) recipe: Option<Recipe>,
}

impl Values {
    /// For data that is only copied.
    const WORDS: Self = Self { dtype: Dtype::I32, mask: (1 << 30) - 1, turn_mask: 0, recipe: None };

    /// For a collective of `ranks`, which only copies them if it has no reduction.
    pub fn for_collective(dtype: Dtype, reduce: Option<Reduce>, ranks: usize, partial_sums_round: bool) -> Self {
        if dtype.is_in_own_kernels() && reduce.is_none_or(Reduce::is_in_own_kernels) {
            return Self::for_sums(dtype, if reduce.is_some() { ranks } else { 1 }, partial_sums_round);
        }
        Self { dtype, mask: 0, turn_mask: 0, recipe: Some(Recipe::new(dtype, reduce, ranks)) }
    }

    /// As many as keep a sum over `ranks` exact until its last rounding. Where `partial_sums_round` to the element
    /// type, those must be exact too.
    pub fn for_sums(dtype: Dtype, ranks: usize, partial_sums_round: bool) -> Self {
        let element_bits = match dtype {
            Dtype::Bf16 => 8,
            Dtype::F16 => 11,
            _ => 24,
        };
        let (mask, turn_mask) = masks_for_sums(if partial_sums_round { element_bits } else { 24 }, ranks);
        Self { dtype, mask: (mask as u32).min((1 << element_bits) - 1), turn_mask, recipe: None }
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
    /// What reducing the data of the first `ranks` gives.
    pub fn reduced_over(self, ranks: usize) -> Self {
        let values = Values { recipe: self.values.recipe.map(Recipe::result), ..self.values };
        Self { values, ranks_combined: ranks, ..self }
    }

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
