// Filling and verifying for the types and reductions that only NCCL and RCCL have. An element at a time, so slower than
// data.cpp. src/rank/recipe.rs chooses values whose reduction has one exact answer in any order.
#include "tiles.h"

// How a rank's value is drawn.
enum class Draw : u32 {
  // Any bits. Integers wrap around, so their sums are exact.
  Bits,
  // The same with the lowest bit set, which keeps a product from becoming zero.
  OddBits,
  // Up to `mask + 1` in size. Only one rank in `turn_mask + 1` has one at each position.
  Small,
  // The same, with one sign for all ranks, so that an integer average is seldom zero.
  SmallAlike,
  // One rank has the least or the greatest, so the result depends on every rank somewhere.
  Extreme,
  // 1 or -1, but for one rank's small number and another's 2.
  Factors,
  // Three ranks have c, c and -c, and the others 0. No partial sum is rounded, whatever c is multiplied by.
  Three,
};

enum class Combine : u32 { Sum, Min, Max, Prod, Avg, Mulsum };
enum class Kind : u32 { Unsigned, Signed, Float };

struct AnyTypeArgs {
  Extent extent;
  u64 mask;
  // Of a floating-point type: the bits of 1, and of what the sum is multiplied by.
  u64 one, scale;
  u32 fraction_bits;
  u32 ranks, turn_mask;
  Draw draw;
  Combine combine;
  Kind kind;
  // Whether this is a collective's result. Otherwise it is one rank's input.
  u32 is_result;
  u32 allows_negatives;
};

using i64 = long long;

DEVICE u64 random_bits(u32 position, u32 salt) {
  const u32 low = scramble(position, salt);
  return u64(scramble(low, ~salt)) << 32 | low;
}

// What all ranks have in common at one position.
struct Position {
  u32 index, salt, leader;
  u64 bits;
};

DEVICE i64 with_sign(const AnyTypeArgs& args, u64 size, u64 bits) {
  return args.allows_negatives && i64(bits) < 0 ? -i64(size) : i64(size);
}

DEVICE i64 value_of(const AnyTypeArgs& args, const Position& at, u32 rank) {
  const u64 own = random_bits(at.index, at.salt + (rank + 1) * 0xC2B2AE3Du);
  const u32 place = rank >= at.leader ? rank - at.leader : rank + args.ranks - at.leader;
  const u64 size = (own & args.mask) + 1;
  if (args.draw == Draw::Bits) return i64(own);
  if (args.draw == Draw::OddBits) return i64(own | 1);
  if (args.draw == Draw::Factors) return with_sign(args, place == 0 ? size : place == 1 ? 2 : 1, own);
  if (args.draw == Draw::Extreme) {
    const i64 behind = place == 0 ? 0 : args.combine == Combine::Min ? i64(size) : -i64(size);
    // Unsigned values lie on both sides of the top bit, which a signed comparison would get wrong.
    const u64 middle = args.kind == Kind::Unsigned ? 1ull << (8 * args.extent.element_bytes - 1) : 0;
    return i64(middle + u64(with_sign(args, (at.bits & args.mask) + 1, at.bits) + behind));
  }
  if (args.draw == Draw::Three) {
    const i64 common = with_sign(args, 1ull << (at.bits & args.mask), at.bits);
    return place < 2 ? common : place == 2 ? -common : 0;
  }
  return (place & args.turn_mask) != 0 ? 0 : with_sign(args, size, args.draw == Draw::Small ? own : at.bits);
}

DEVICE i64 result_of(const AnyTypeArgs& args, const Position& at, u32 first_rank) {
  // Each rank's scalar in a premultiplied sum is 2 or 1, as src/backend/ccl/call.rs passes it.
  const auto term = [&](u32 rank) {
    return u64(value_of(args, at, rank)) << (args.combine == Combine::Mulsum && rank % 2 == 0);
  };
  const u64 bias = args.kind == Kind::Unsigned ? 0 : 1ull << 63;
  u64 total = term(first_rank);
  NO_UNROLL
  for (u32 k = 1; k < args.extent.ranks_combined; ++k) {
    const u64 next = term(first_rank + k);
    if (args.combine == Combine::Min || args.combine == Combine::Max) {
      total = (next + bias < total + bias) == (args.combine == Combine::Min) ? next : total;
    } else {
      total = args.combine == Combine::Prod ? total * next : total + next;
    }
  }
  return args.combine == Combine::Avg && args.kind != Kind::Float ? i64(total) / i64(args.ranks) : i64(total);
}

// A whole number that the type holds exactly, times `scale`. One of the two is a power of two, so their product is a
// sum of their bits.
DEVICE u64 float_bits(const AnyTypeArgs& args, i64 value, u64 scale) {
  if (value == 0) return 0;
  const u64 size = value < 0 ? -value : value;
  const u32 exponent = 63 - __builtin_clzll(size);
  const u64 fraction = (size << (63 - exponent) << 1) >> (64 - args.fraction_bits);
  const u64 sign = u64(value < 0) << (8 * args.extent.element_bytes - 1);
  return sign | (scale + (u64(exponent) << args.fraction_bits) + fraction);
}

// Calls `visit(address, bits)` for each of this thread's elements.
template <class Visit>
DEVICE void walk_elements(const AnyTypeArgs args, Visit visit) {
  const u32 bytes = args.extent.element_bytes;
  for_each_tile(args.extent, [&](const Tile& tile) {
    NO_UNROLL
    for (u32 e = thread_id(); e < tile.elements; e += block_width()) {
      const u32 index = pattern_positions(tile.first_index + e)[0];
      const Position at{index, tile.salt, scramble(index, tile.salt ^ 0x5bd1e995u) % args.ranks,
                        random_bits(index, tile.salt)};
      const i64 value = args.is_result ? result_of(args, at, tile.first_rank) : value_of(args, at, tile.first_rank);
      const u64 scale = args.is_result ? args.scale : args.one;
      const u64 bits = args.kind == Kind::Float ? float_bits(args, value, scale) : u64(value);
      visit(tile.base + e * bytes, bits & ~0ull >> (64 - 8 * bytes));
    }
  });
}

KERNEL(fill_any, AnyTypeArgs) {
  const u32 bytes = args.extent.element_bytes;
  walk_elements(args, [&](Address at, u64 bits) {
    if (bytes == 1) store(at, static_cast<unsigned char>(bits));
    if (bytes == 2) store(at, u16(bits));
    if (bytes == 4) store(at, u32(bits));
    if (bytes == 8) store(at, bits);
  });
}

KERNEL(verify_any, AnyTypeArgs) {
  const u32 bytes = args.extent.element_bytes;
  Mismatches found;
  walk_elements(args, [&](Address at, u64 bits) {
    const u64 actual = bytes == 1   ? load<unsigned char>(at)
                       : bytes == 2 ? load<u16>(at)
                       : bytes == 4 ? load<u32>(at)
                                    : load<u64>(at);
    // Of a wide element, the first wrong word is reported.
    const u32 skipped = u32(actual) == u32(bits) ? 32 : 0;
    compare(found, at - args.extent.base + skipped / 8, u32(bits >> skipped), u32(actual >> skipped));
  });
  report(found, args.extent.tally);
}
