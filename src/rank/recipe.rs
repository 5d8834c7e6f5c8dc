//! Data for the types and reductions that only NCCL and RCCL have. Mirrors kernels/modules/any_type.cpp.
//!
//! A library may combine the ranks in any order, and round after each step. So the values are chosen such that no step
//! rounds, and the result is compared bit for bit.

use crate::model::{Dtype, Encoding, Reduce};
use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy)]
enum Draw {
    Bits,
    OddBits,
    Small,
    SmallAlike,
    Extreme,
    Factors,
    Three,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Recipe {
    mask: u64,
    one: u64,
    scale: u64,
    fraction_bits: u32,
    ranks: u32,
    turn_mask: u32,
    draw: u32,
    combine: u32,
    kind: u32,
    is_result: u32,
    allows_negatives: u32,
}

fn low_bits(count: u32) -> u64 {
    (1 << count) - 1
}

/// Masks for the size of a value and for whose turn it is, such that no sum over `ranks` exceeds 2 ^ `sum_bits`.
pub(super) fn masks_for_sums(sum_bits: u32, ranks: usize) -> (u64, u32) {
    let rank_bits = ranks.next_power_of_two().ilog2();
    (low_bits(sum_bits.saturating_sub(rank_bits)), low_bits(rank_bits.saturating_sub(sum_bits)) as u32)
}

impl Recipe {
    /// For a reduction over `ranks`, or without one for data that is only copied.
    pub fn new(dtype: Dtype, reduce: Option<Reduce>, ranks: usize) -> Self {
        let base = Self {
            ranks: ranks as u32,
            combine: reduce.unwrap_or(Reduce::Sum) as u32,
            allows_negatives: 1,
            ..Self::zeroed()
        };
        let bits = 8 * dtype.bytes() as u32;
        match (reduce, dtype.encoding()) {
            (None, _) => base.drawing(Draw::Bits, 0),
            (Some(reduce), Encoding::Unsigned) => base.of_integers(reduce, bits, false),
            (Some(reduce), Encoding::Signed) => Self { kind: 1, ..base }.of_integers(reduce, bits, true),
            (Some(reduce), Encoding::Float { fraction_bits }) => {
                let one = dtype.bits_of(1.0);
                Self { kind: 2, fraction_bits, one, scale: one, ..base }.of_floats(reduce, dtype)
            }
        }
    }

    /// The same for what the collective gives, and not what one rank brings.
    pub fn result(self) -> Self {
        Self { is_result: 1, ..self }
    }

    fn drawing(self, draw: Draw, mask: u64) -> Self {
        Self { draw: draw as u32, mask, ..self }
    }

    fn summing(self, draw: Draw, sum_bits: u32) -> Self {
        let (mask, turn_mask) = masks_for_sums(sum_bits, self.ranks as usize);
        Self { turn_mask, ..self.drawing(draw, mask) }
    }

    fn of_integers(self, reduce: Reduce, bits: u32, is_signed: bool) -> Self {
        match reduce {
            Reduce::Sum | Reduce::Mulsum => self.drawing(Draw::Bits, 0),
            Reduce::Prod => self.drawing(Draw::OddBits, 0),
            Reduce::Min | Reduce::Max => self.drawing(Draw::Extreme, low_bits(bits - 3)),
            // The sum is divided, so it must not wrap around.
            Reduce::Avg => Self { allows_negatives: is_signed.into(), ..self.summing(Draw::SmallAlike, bits - 2) },
        }
    }

    fn of_floats(self, reduce: Reduce, dtype: Dtype) -> Self {
        let fraction_bits = self.fraction_bits;
        match reduce {
            Reduce::Sum => self.summing(Draw::Small, fraction_bits + 1),
            // One bit is left for the scalars.
            Reduce::Mulsum => self.summing(Draw::Small, fraction_bits),
            Reduce::Prod => self.drawing(Draw::Factors, low_bits(fraction_bits + 1)),
            Reduce::Min | Reduce::Max => self.drawing(Draw::Extreme, low_bits(fraction_bits)),
            Reduce::Avg => self.averaging(dtype),
        }
    }

    /// NCCL multiplies each input by 1/ranks as the type rounds it, or else the sum by 1/ranks as a float. The two agree
    /// where either factor is a power of two.
    fn averaging(self, dtype: Dtype) -> Self {
        let share = 1.0 / f64::from(self.ranks);
        let scale = dtype.bits_of(if dtype == Dtype::F64 { share } else { f64::from(share as f32) });
        let is_normal = scale >> self.fraction_bits > 0;
        // Where the scale rounds to zero, a negative sum would give 0 by one method and -0 by the other.
        let scaled = Self { scale, allows_negatives: (scale > 0).into(), ..self };
        if is_normal && self.ranks.is_power_of_two() {
            scaled.summing(Draw::Small, self.fraction_bits + 1)
        } else {
            scaled.drawing(Draw::Three, if is_normal { 3 } else { 0 })
        }
    }
}
