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

// Two half-width elements, or one whole one, as a word.
template <class T>
DEVICE u32 narrow_word(T, const typename T::Wide* wide) {
  return sizeof(typename T::Bits) == 4 ? narrow(T{}, wide[0]) : narrow(T{}, wide[0]) | u32(narrow(T{}, wide[1])) << 16;
}
#ifdef HAS_PAIRED_ROUNDING
DEVICE u32 narrow_word(F16, const float* wide) { return pack_f16(wide[0], wide[1]); }
DEVICE u32 narrow_word(Bf16, const float* wide) { return pack_bf16(wide[0], wide[1]); }
#endif

// The 32-bit words of the three units in which data moves.
DEVICE u32 word_at(u32 data, u32) { return data; }
DEVICE u32 word_at(u64 data, u32 index) { return u32(data >> 32 * index); }
DEVICE u32 word_at(Vec16 data, u32 index) { return data[index]; }
DEVICE void join_words(u32& data, const u32* words) { data = words[0]; }
DEVICE void join_words(u64& data, const u32* words) { data = u64(words[1]) << 32 | words[0]; }
DEVICE void join_words(Vec16& data, const u32* words) { data = Vec16{words[0], words[1], words[2], words[3]}; }

// The running reduction of each element in BYTES of data.
template <class T, u32 BYTES>
struct Totals {
  static constexpr u32 PER_WORD = 4 / sizeof(typename T::Bits), COUNT = BYTES / 4 * PER_WORD;
  typename T::Wide elements[COUNT];
};

template <class T, class Data>
DEVICE typename T::Wide element_at(Data data, u32 index) {
  constexpr u32 PER_WORD = 4 / sizeof(typename T::Bits);
  return widen(T{}, typename T::Bits(word_at(data, index / PER_WORD) >> index % PER_WORD * 16));
}

template <class T, class Data>
DEVICE void begin(Totals<T, sizeof(Data)>& totals, Data data) {
  UNROLL
  for (u32 i = 0; i < totals.COUNT; ++i) totals.elements[i] = element_at<T>(data, i);
}

template <class T, class Data>
DEVICE void accumulate(Totals<T, sizeof(Data)>& totals, Reduce reduce, Data data) {
  UNROLL
  for (u32 i = 0; i < totals.COUNT; ++i)
    totals.elements[i] = combine(reduce, totals.elements[i], element_at<T>(data, i));
}

template <class Data, class T>
DEVICE Data result_of(const Totals<T, sizeof(Data)>& totals) {
  u32 words[sizeof(Data) / 4];
  UNROLL
  for (u32 w = 0; w < sizeof(Data) / 4; ++w) words[w] = narrow_word(T{}, totals.elements + w * totals.PER_WORD);
  Data data;
  join_words(data, words);
  return data;
}
