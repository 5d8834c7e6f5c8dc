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

#[cfg(test)]
mod tests {
    use super::super::fill::Extent;
    use super::super::{Kernel, Pattern, Values};
    use super::*;
    use crate::backend::{self, Grid, HostMemory};
    use crate::model::{DeviceId, Vendor};
    use itertools::{Itertools, iproduct};
    use std::sync::atomic::Ordering;
    use std::time::Duration;

    const ELEMENTS: usize = 24;

    /// The elements of each piece, from the real kernel on a CPU core.
    fn filled(pattern: &Pattern) -> Vec<Vec<u64>> {
        let device = backend::open(DeviceId { vendor: Vendor::Cpu, index: 0 }, None).unwrap();
        let memory = HostMemory::anonymous(pattern.piece_bytes * u64::from(pattern.pieces)).unwrap();
        let extent = Extent::new(device.pin(&memory).unwrap().address, 0, pattern);
        let recipe = pattern.values.recipe.unwrap();
        let stream = device.stream().unwrap();
        let kernel = Kernel::load(&*device, "any_type", "fill_any").unwrap();
        let grid = Grid { blocks: 1, threads: 1, dependent_launch: false };
        kernel.launch_with(&*stream, grid, &extent, bytemuck::bytes_of(&recipe)).unwrap();
        assert!(stream.finishes_within(Duration::from_secs(60)).unwrap());
        let bytes = memory.words().iter().flat_map(|word| word.load(Ordering::Acquire).to_le_bytes()).collect_vec();
        let element = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let elements = bytes.chunks(pattern.values.dtype.bytes() as usize).map(element).collect_vec();
        elements.chunks(ELEMENTS).map(Vec::from).collect()
    }

    /// A library's arithmetic, which rounds or wraps after every step.
    fn reduced(dtype: Dtype, reduce: Reduce, inputs: &[(usize, u64)], scales_last: bool) -> u64 {
        let unused = 64 - 8 * dtype.bytes();
        let ranks = inputs.len();
        let weight = |rank: usize| if reduce == Reduce::Mulsum && rank.is_multiple_of(2) { 2 } else { 1 };
        let Encoding::Float { fraction_bits } = dtype.encoding() else {
            let wrap = |bits: i128| match dtype.encoding() {
                Encoding::Signed => i128::from((bits as i64) << unused >> unused),
                _ => i128::from((bits as u64) << unused >> unused),
            };
            let terms = inputs.iter().map(|&(rank, bits)| wrap(i128::from(bits) * i128::from(weight(rank))));
            let total = terms.reduce(|total, term| match reduce {
                Reduce::Min => total.min(term),
                Reduce::Max => total.max(term),
                Reduce::Prod => wrap(total.wrapping_mul(term)),
                _ => wrap(total + term),
            });
            return ((total.unwrap() / if reduce == Reduce::Avg { ranks as i128 } else { 1 }) as u64) << unused
                >> unused;
        };
        let sign = 1 << (63 - unused);
        let encode = |value: f64| {
            let size = if value == 0.0 { 0 } else { dtype.bits_of(value.abs()) };
            size | if value.is_sign_negative() { sign } else { 0 }
        };
        let bias = (dtype.bits_of(1.0) >> fraction_bits) as i32;
        let decode = |bits: u64| {
            let field = ((bits & !sign) >> fraction_bits) as i32;
            let significand =
                (bits & low_bits(fraction_bits)) as f64 / 2_f64.powi(fraction_bits as i32) + f64::from(field.min(1));
            significand * 2_f64.powi(field.max(1) - bias) * if bits & sign == 0 { 1.0 } else { -1.0 }
        };
        let round = |value| decode(encode(value));
        let share = if dtype == Dtype::F64 { 1.0 / ranks as f64 } else { f64::from(1.0 / ranks as f32) };
        let scale_if = |is_now: bool| if reduce == Reduce::Avg && is_now { share } else { 1.0 };
        let first_scale = round(scale_if(!scales_last));
        let terms = inputs.iter().map(|&(rank, bits)| round(decode(bits) * f64::from(weight(rank)) * first_scale));
        let total = terms.reduce(|total, term| match reduce {
            Reduce::Min => total.min(term),
            Reduce::Max => total.max(term),
            Reduce::Prod => round(total * term),
            _ => round(total + term),
        });
        encode(total.unwrap() * scale_if(scales_last))
    }

    #[test]
    fn every_reduction_has_one_answer_in_any_order_on_any_number_of_ranks() {
        let counts = [1, 2, 3, 7, 8, 9, 72, 128, 1000, 1024];
        for (dtype, reduce, ranks) in iproduct!(Dtype::IN_LIBRARY_ORDER, Reduce::IN_LIBRARY_ORDER, counts) {
            let values = Values { dtype, mask: 0, turn_mask: 0, recipe: Some(Recipe::new(dtype, Some(reduce), ranks)) };
            let one = Pattern { values, ..Pattern::words(ELEMENTS as u64 * dtype.bytes(), 0, ranks as u32) };
            let inputs = filled(&Pattern { pieces: ranks as u32, ..one });
            let expected = filled(&one.reduced_over(ranks)).remove(0);
            for (index, &expected) in expected.iter().enumerate() {
                let mut column = inputs.iter().map(|piece| piece[index]).enumerate().collect_vec();
                // With all of one sign first, the partial sums are the largest.
                column.sort_by_key(|&(_, bits)| bits);
                let found = reduced(dtype, reduce, &column, index % 2 == 0);
                assert_eq!(found, expected, "{dtype} {reduce} on {ranks} ranks");
            }
            // An average of bytes over that many ranks is 0.
            let is_bound_to_vanish = reduce == Reduce::Avg && dtype.bytes() == 1 && ranks > 64;
            assert!(is_bound_to_vanish || !expected.iter().all_equal(), "{dtype} {reduce} on {ranks} ranks");
        }
    }
}
