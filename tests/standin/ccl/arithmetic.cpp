#include "arithmetic.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace standin::ccl {
namespace {

// A type that C++ has. Integers are added and multiplied as unsigned ones, which wrap around.
template <class Stored, class Computed = Stored>
struct Native {
  using Bits = Stored;
  using Value = Stored;
  using Wide = Computed;
  static Value decode(Bits bits) { return bits; }
  static Bits encode(Wide value) { return Bits(value); }
};

// A narrow floating-point type. Infinities and NaNs are taken for large numbers.
template <class Stored, int FRACTION>
struct Narrow {
  using Bits = Stored;
  using Value = double;
  using Wide = double;
  static constexpr int SIGN = 8 * sizeof(Bits) - 1, BIAS = (1 << (SIGN - FRACTION - 1)) - 1;

  static double decode(Bits bits) {
    const int field = (bits & ~(1 << SIGN)) >> FRACTION, fraction = bits & ((1 << FRACTION) - 1);
    const double size = std::ldexp(fraction + (field ? 1 << FRACTION : 0), std::max(field, 1) - BIAS - FRACTION);
    return bits >> SIGN ? -size : size;
  }
  static Bits encode(double value) {
    const int field = value == 0 ? 1 : std::max(std::ilogb(value) + BIAS, 1);
    const long steps = std::lrint(std::ldexp(std::fabs(value), BIAS + FRACTION - field));
    return Bits(std::signbit(value) << SIGN | std::min((long(field - 1) << FRACTION) + steps, (1l << SIGN) - 1));
  }
};

template <class Visit>
void with_format(u32 type, Visit visit) {
  if (type == INT8) visit(Native<int8_t, u64>{});
  if (type == UINT8) visit(Native<uint8_t, u64>{});
  if (type == INT32) visit(Native<i32, u64>{});
  if (type == UINT32) visit(Native<u32, u64>{});
  if (type == INT64) visit(Native<int64_t, u64>{});
  if (type == UINT64) visit(Native<u64>{});
  if (type == FLOAT16) visit(Narrow<u16, 10>{});
  if (type == FLOAT32) visit(Native<float>{});
  if (type == FLOAT64) visit(Native<double>{});
  if (type == BFLOAT16) visit(Narrow<u16, 7>{});
  if (type == E4M3) visit(Narrow<uint8_t, 3>{});
  if (type == E5M2) visit(Narrow<uint8_t, 2>{});
}

template <class Format>
typename Format::Value value_at(const void* at) {
  typename Format::Bits bits;
  memcpy(&bits, at, sizeof bits);
  return Format::decode(bits);
}

// Replaces each element by `change(value, offset)`.
template <class Format, class Change>
void change_each(Bytes& data, Change change) {
  for (u64 at = 0; at < data.size(); at += sizeof(typename Format::Bits)) {
    const auto bits = Format::encode(change(value_at<Format>(&data[at]), at));
    memcpy(&data[at], &bits, sizeof bits);
  }
}

template <class Format>
void scale(Bytes& data, typename Format::Wide factor) {
  change_each<Format>(data, [&](auto value, u64) { return typename Format::Wide(value) * factor; });
}

template <class Format>
void reduce_as(std::vector<Bytes>& ranks, u32 reduce, bool scales_last) {
  using Wide = typename Format::Wide;
  const bool is_float = std::is_floating_point_v<Wide>;
  const Wide share = sizeof(typename Format::Bits) == 8 ? Wide(1.0 / ranks.size()) : Wide(float(1.0 / ranks.size()));
  if (reduce == AVG && is_float && !scales_last) {
    for (Bytes& data : ranks) scale<Format>(data, Format::decode(Format::encode(share)));
  }
  for (size_t rank = 1; rank < ranks.size(); ++rank) {
    change_each<Format>(ranks[0], [&](auto a, u64 at) {
      const auto b = value_at<Format>(&ranks[rank][at]);
      if (reduce == MAX || reduce == MIN) return Wide(reduce == MAX ? std::max(a, b) : std::min(a, b));
      return reduce == PROD ? Wide(a) * Wide(b) : Wide(a) + Wide(b);
    });
  }
  if (reduce == AVG && is_float && scales_last) scale<Format>(ranks[0], share);
  if (reduce == AVG && !is_float) change_each<Format>(ranks[0], [&](auto sum, u64) { return sum / int(ranks.size()); });
}

}  // namespace

void multiply(Bytes& data, u32 type, u64 scalar) {
  with_format(type, [&](auto format) { scale<decltype(format)>(data, value_at<decltype(format)>(&scalar)); });
}

void reduce_all(std::vector<Bytes>& ranks, u32 type, u32 reduce, bool scales_last) {
  with_format(type, [&](auto format) { reduce_as<decltype(format)>(ranks, reduce, scales_last); });
}

}  // namespace standin::ccl
