// Bulk copying and reducing, 16 bytes to an access. `source(i)` and `target(i)` give the addresses, which are multiples
// of 16 unless `bytes` is less than 16. A target may be one of the sources.
#pragma once
#include "element.h"

// This block is number `index` of the `count` that divide the work.
struct Share {
  u32 index, count;
};
DEVICE Share whole_grid() { return {block_id(), block_count()}; }
DEVICE Share this_block_alone() { return {0, 1}; }

// Calls `work(offset, present)` for each of this thread's groups of DEPTH vectors, which lie a block's width apart.
// A 32-bit `Size` saves registers.
template <u32 DEPTH, class Size, class Work>
DEVICE void for_each_group(Share share, Size bytes, Work work) {
  const Size end = bytes & ~Size(15), row = 16 * block_width();
  NO_UNROLL
  for (Size at = Size(share.index) * DEPTH * row + 16 * thread_id(); at < end; at += Size(share.count) * DEPTH * row) {
    work(at, [&](u32 k) { return at + k * row < end; });
  }
}

// Calls `work(offset)` for this thread's part of the elements after the last whole vector.
template <class Bits, class Work>
DEVICE void for_each_leftover(Share share, u64 bytes, Work work) {
  if (share.index != 0) return;
  NO_UNROLL
  for (u64 at = (bytes & ~15ull) + sizeof(Bits) * thread_id(); at < bytes; at += sizeof(Bits) * block_width()) work(at);
}

template <u32 DEPTH = 4, class Size, class Target>
DEVICE void copy_range(Share share, Size bytes, Address source, u32 targets, Target target) {
  const u32 row = 16 * block_width();
  for_each_group<DEPTH>(share, bytes, [&](Size at, auto present) {
    Vec16 data[DEPTH] = {};
    for (u32 k = 0; k < DEPTH; ++k) {
      if (present(k)) data[k] = load16(source + at + k * row);
    }
    NO_UNROLL
    for (u32 i = 0; i < targets; ++i) {
      const Address to = target(i) + at;
      for (u32 k = 0; k < DEPTH; ++k) {
        if (present(k)) store16(to + k * row, data[k]);
      }
    }
  });
  for_each_leftover<u16>(share, bytes, [&](u64 at) {
    const u16 data = load<u16>(source + at);
    NO_UNROLL
    for (u32 i = 0; i < targets; ++i) store(target(i) + at, data);
  });
}

template <u32 DEPTH = 4, class Size>
DEVICE void copy_range(Share share, Size bytes, Address source, Address target) {
  copy_range<DEPTH>(share, bytes, source, 1, [&](u32) { return target; });
}

// Takes the sources two at a time, so that four loads are in flight.
template <class T, class Size, class Source, class Target>
DEVICE void reduce_range(Share share, Size bytes, Reduce reduce, u32 sources, Source source, u32 targets,
                         Target target) {
  constexpr u32 DEPTH = 2;
  const u32 row = 16 * block_width();
  for_each_group<DEPTH>(share, bytes, [&](Size at, auto present) {
    Total<T> totals[DEPTH][4] = {};
    NO_UNROLL
    for (u32 i = 0; i < sources; i += 2) {
      const bool paired = i + 1 < sources;
      const Address first = source(i) + at, second = source(paired ? i + 1 : i) + at;
      Vec16 a[DEPTH] = {}, b[DEPTH] = {};
      for (u32 k = 0; k < DEPTH; ++k) {
        if (present(k)) a[k] = load16(first + k * row);
        if (present(k) && paired) b[k] = load16(second + k * row);
      }
      for (u32 k = 0; k < DEPTH; ++k) {
        for (u32 w = 0; w < 4; ++w) {
          if (i == 0) totals[k][w] = total_of<T>(a[k][w]);
          if (i != 0) accumulate(totals[k][w], reduce, a[k][w]);
          if (paired) accumulate(totals[k][w], reduce, b[k][w]);
        }
      }
    }
    NO_UNROLL
    for (u32 i = 0; i < targets; ++i) {
      const Address to = target(i) + at;
      for (u32 k = 0; k < DEPTH; ++k) {
        const auto& t = totals[k];
        if (present(k)) store16(to + k * row, Vec16{word_of(t[0]), word_of(t[1]), word_of(t[2]), word_of(t[3])});
      }
    }
  });
  using Bits = typename T::Bits;
  for_each_leftover<Bits>(share, bytes, [&](u64 at) {
    auto total = widen(T{}, load<Bits>(source(0) + at));
    NO_UNROLL
    for (u32 i = 1; i < sources; ++i) total = combine(reduce, total, widen(T{}, load<Bits>(source(i) + at)));
    NO_UNROLL
    for (u32 i = 0; i < targets; ++i) store(target(i) + at, narrow(T{}, total));
  });
}
