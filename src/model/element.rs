//! The types of a collective's elements, and the ways to combine them. Kernels number both in this order.

use super::settings::axis;

axis! {
    /// p2pbench's own kernels have the first four. NCCL and RCCL have all.
    Dtype {
        #[value(alias = "float", alias = "float32")]
        F32,
        #[value(alias = "half", alias = "float16")]
        F16,
        #[value(alias = "bfloat16")]
        Bf16,
        #[value(alias = "int32", alias = "int")]
        I32,
        #[value(alias = "int8")]
        I8,
        #[value(alias = "uint8")]
        U8,
        #[value(alias = "uint32")]
        U32,
        #[value(alias = "int64")]
        I64,
        #[value(alias = "uint64")]
        U64,
        #[value(alias = "double", alias = "float64")]
        F64,
        #[value(alias = "fp8_e4m3")]
        F8e4m3,
        #[value(alias = "fp8_e5m2")]
        F8e5m2,
    }
}

/// What a type's bits mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Unsigned,
    Signed,
    Float { fraction_bits: u32 },
}

impl Dtype {
    /// In the order in which NCCL numbers them.
    pub const IN_LIBRARY_ORDER: [Self; 12] = {
        use Dtype::*;
        [I8, U8, I32, U32, I64, U64, F16, F32, F64, Bf16, F8e4m3, F8e5m2]
    };

    fn facts(self) -> (&'static str, u64, Encoding) {
        use Encoding::*;
        let float = |fraction_bits| Float { fraction_bits };
        match self {
            Self::I8 => ("int8", 1, Signed),
            Self::U8 => ("uint8", 1, Unsigned),
            Self::I32 => ("int32", 4, Signed),
            Self::U32 => ("uint32", 4, Unsigned),
            Self::I64 => ("int64", 8, Signed),
            Self::U64 => ("uint64", 8, Unsigned),
            Self::F16 => ("half", 2, float(10)),
            Self::F32 => ("float", 4, float(23)),
            Self::F64 => ("double", 8, float(52)),
            Self::Bf16 => ("bfloat16", 2, float(7)),
            Self::F8e4m3 => ("f8e4m3", 1, float(3)),
            Self::F8e5m2 => ("f8e5m2", 1, float(2)),
        }
    }

    pub fn name_in_nccl_tests(self) -> &'static str {
        self.facts().0
    }

    pub fn bytes(self) -> u64 {
        self.facts().1
    }

    pub fn encoding(self) -> Encoding {
        self.facts().2
    }

    pub fn is_in_own_kernels(self) -> bool {
        self <= Self::I32
    }

    pub fn is_fp8(self) -> bool {
        matches!(self, Self::F8e4m3 | Self::F8e5m2)
    }

    /// The bits of the value nearest to a positive `number` within the type's range. A tie goes to the even one.
    pub fn bits_of(self, number: f64) -> u64 {
        let Encoding::Float { fraction_bits } = self.encoding() else { return number as u64 };
        let exponent_bits = 8 * self.bytes() as u32 - 1 - fraction_bits;
        let least_exponent = 2 - (1 << (exponent_bits - 1));
        let exponent = ((number.to_bits() >> 52) as i32 - 1023).max(least_exponent);
        // The leading bit of a normal number's significand adds one to the exponent field.
        let significand = (number * 2_f64.powi(fraction_bits as i32 - exponent)).round_ties_even() as u64;
        (((exponent - least_exponent) as u64) << fraction_bits) + significand
    }
}

axis! {
    /// p2pbench's own kernels have the first three. `mulsum` is NCCL's premultiplied sum.
    Reduce {
        Sum,
        Min,
        Max,
        Prod,
        Avg,
        #[value(alias = "premulsum")]
        Mulsum,
    }
}

impl Reduce {
    /// In the order in which NCCL numbers them, and nccl-tests runs them.
    pub const IN_LIBRARY_ORDER: [Self; 6] = [Self::Sum, Self::Prod, Self::Max, Self::Min, Self::Avg, Self::Mulsum];

    pub fn is_in_own_kernels(self) -> bool {
        self <= Self::Max
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_rounded_as_the_formats_define() {
        for number in [1.0, 2.0, 1.0 / 3.0, 1.0 / 7.0, 1.0 / 16_383.0] {
            assert_eq!(Dtype::F64.bits_of(number), number.to_bits());
            assert_eq!(Dtype::F32.bits_of(number), u64::from((number as f32).to_bits()));
        }
        let third = |dtype: Dtype| dtype.bits_of(1.0 / 3.0);
        assert_eq!([Dtype::F16, Dtype::Bf16, Dtype::F8e4m3, Dtype::F8e5m2].map(third), [0x3555, 0x3eab, 0x2b, 0x35]);
        let subnormal = [128.0, 512.0, 1000.0, 1024.0].map(|ranks| Dtype::F8e4m3.bits_of(1.0 / ranks));
        assert_eq!(subnormal, [4, 1, 1, 0]);
    }
}
