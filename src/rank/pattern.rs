//! The data that tests send, which a device can both make and verify from a few numbers.

use crate::model::{Dtype, Reduce};

/// NaN as one float or two halves, and an integer larger than any in a pattern.
pub const POISON: u32 = 0x7fff_7fff;

/// The numbers that patterns are drawn from.
#[derive(Clone, Copy)]
pub struct Values {
    pub(super) dtype: Dtype,
    pub mask: u32,
    pub(super) turn_mask: u32,
}

impl Values {
    /// For data that is only copied.
    const WORDS: Self = Self { dtype: Dtype::I32, mask: (1 << 30) - 1, turn_mask: 0 };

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
