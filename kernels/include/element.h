// Element types, and reducing them in 32-bit words. Half types accumulate as floats.
#pragma once
#include "primitives.h"

enum class Reduce : u32 { Sum, Min, Max };

struct F32 {
  using Bits = u32;
  using Wide = float;
};
struct I32 {
  using Bits = u32;
  using Wide = i32;
};
struct F16 {
  using Bits = u16;
  using Wide = float;
};
struct Bf16 {
  using Bits = u16;
  using Wide = float;
};

DEVICE float widen(F32, u32 bits) { return __builtin_bit_cast(float, bits); }
DEVICE i32 widen(I32, u32 bits) { return i32(bits); }
DEVICE float widen(F16, u16 bits) { return half_to_float(bits); }
DEVICE float widen(Bf16, u16 bits) { return __builtin_bit_cast(float, u32(bits) << 16); }

DEVICE u32 narrow(F32, float value) { return __builtin_bit_cast(u32, value); }
DEVICE u32 narrow(I32, i32 value) { return u32(value); }
DEVICE u16 narrow(F16, float value) { return float_to_half(value); }
DEVICE u16 narrow(Bf16, float value) {
  const u32 bits = __builtin_bit_cast(u32, value);
  return value == value ? u16((bits + 0x7fff + (bits >> 16 & 1)) >> 16) : u16(0x7fff);
}

DEVICE float add(float a, float b) { return a + b; }
DEVICE i32 add(i32 a, i32 b) { return i32(u32(a) + u32(b)); }

template <class Wide>
DEVICE Wide combine(Reduce reduce, Wide a, Wide b) {
  if (reduce == Reduce::Sum) return add(a, b);
  return (b < a) == (reduce == Reduce::Min) ? b : a;
}

// The running reduction of the elements in one 32-bit word.
template <class T>
struct Total {
  static constexpr u32 BITS = 8 * sizeof(typename T::Bits), LANES = 32 / BITS;
  typename T::Wide lanes[LANES];
};

template <class T>
DEVICE Total<T> total_of(u32 word) {
  Total<T> total;
  for (u32 i = 0; i < total.LANES; ++i) total.lanes[i] = widen(T{}, typename T::Bits(word >> i * total.BITS));
  return total;
}

template <class T>
DEVICE void accumulate(Total<T>& total, Reduce reduce, u32 word) {
  const Total<T> next = total_of<T>(word);
  for (u32 i = 0; i < total.LANES; ++i) total.lanes[i] = combine(reduce, total.lanes[i], next.lanes[i]);
}

template <class T>
DEVICE u32 word_of(const Total<T>& total) {
  u32 word = 0;
  for (u32 i = 0; i < total.LANES; ++i) word |= u32(narrow(T{}, total.lanes[i])) << i * total.BITS;
  return word;
}
