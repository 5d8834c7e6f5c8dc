// Bulk copying and reducing, 16 bytes to an access. `source(i)` and `target(i)` give the addresses, which are multiples
// of 16 unless there is no whole vector. A target may be one of the sources.
#pragma once
#include "batch.h"

// This thread is number `index` of the `count` that divide the work.
struct Threads {
  u32 index, count;
};
DEVICE Threads whole_grid() { return {block_id() * block_width() + thread_id(), block_count() * block_width()}; }
DEVICE Threads this_block() { return {thread_id(), block_width()}; }

// The offsets of one thread's vectors. A 32-bit `Size` saves registers.
template <class Size>
struct Stride {
  Size first, step, end;
};

// This thread's share of the whole vectors from `begin` to `end`.
template <class Size>
DEVICE Stride<Size> stride_over(Threads threads, Size begin, Size end) {
  return {begin + Size(16) * threads.index, Size(16) * threads.count, end & ~Size(15)};
}

// Calls `work(offset, present)` for each group of DEPTH vectors. Vector k lies k steps after `offset`, if `present(k)`.
template <u32 DEPTH, class Size, class Work>
DEVICE void for_each_group(Stride<Size> stride, Work work) {
  NO_UNROLL
  for (Size at = stride.first; at < stride.end; at += DEPTH * stride.step) {
    work(at, [&](u32 k) { return k == 0 || at + k * stride.step < stride.end; });
  }
}

// Calls `work(offset)` for this thread's part of the elements after the last whole vector.
template <class Bits, class Size, class Work>
DEVICE void for_each_leftover(Threads threads, Size end, Work work) {
  constexpr Size STEP = sizeof(Bits);
  NO_UNROLL
  for (Size at = (end & ~Size(15)) + STEP * threads.index; at < end; at += STEP * threads.count) work(at);
}

template <u32 DEPTH, class Size, class Present>
DEVICE void store_group(Address to, Size step, Present present, const Vec16 (&data)[DEPTH]) {
  UNROLL
  for (u32 k = 0; k < DEPTH; ++k) {
    if (present(k)) store16(to + k * step, data[k]);
  }
}

template <u32 DEPTH = 4, class Size, class Target>
DEVICE void copy_vectors(Stride<Size> stride, Address source, u32 targets, Target target) {
  for_each_group<DEPTH>(stride, [&](Size at, auto present) {
    Vec16 data[DEPTH] = {};
    UNROLL
    for (u32 k = 0; k < DEPTH; ++k) {
      if (present(k)) data[k] = load16(source + at + k * stride.step);
    }
    NO_UNROLL
    for (u32 i = 0; i < targets; ++i) store_group(target(i) + at, stride.step, present, data);
  });
}

template <class Size, class Target>
DEVICE void copy_leftover(Threads threads, Size end, Address source, u32 targets, Target target) {
  for_each_leftover<u16>(threads, end, [&](Size at) {
    const u16 data = load_element<u16>(source + at);
    NO_UNROLL
    for (u32 i = 0; i < targets; ++i) store(target(i) + at, data);
  });
}

template <u32 DEPTH = 4, class Size, class Target>
DEVICE void copy_range(Threads threads, Size bytes, Address source, u32 targets, Target target) {
  copy_vectors<DEPTH>(stride_over(threads, Size(0), bytes), source, targets, target);
  copy_leftover(threads, bytes, source, targets, target);
}

// Reduces one group of DEPTH vectors over up to RANKS sources, with all loads from a batch of sources in flight.
template <class T, u32 RANKS, u32 DEPTH, class Size, class Present, class Source>
DEVICE void reduce_group(Vec16 (&results)[DEPTH], Size at, Size step, Present present, Reduce reduce, u32 sources,
                         Source source) {
  Totals<T, 16> totals[DEPTH] = {};
  for_each_batch<RANKS>(sources, [&](u32 first) {
    Vec16 data[DEPTH][BATCH<RANKS>] = {};
    UNROLL
    for (u32 n = 0; n < DEPTH * BATCH<RANKS>; ++n) {
      const u32 k = n / BATCH<RANKS>, i = n % BATCH<RANKS>;
      if (present(k) && is_among<RANKS>(first + i, sources)) data[k][i] = load16(source(first + i) + (at + k * step));
    }
    UNROLL
    for (u32 k = 0; k < DEPTH; ++k) {
      accumulate_batch<RANKS>(totals[k], reduce, first, sources, [&](u32 i) { return data[k][i]; });
      results[k] = result_of<Vec16>(totals[k]);
    }
    return true;
  });
}

// Only the general form takes any number of targets: the others take one, or as many as sources.
template <class T, u32 RANKS, u32 DEPTH = 1, class Size, class Source, class Target>
DEVICE void reduce_vectors(Stride<Size> stride, Reduce reduce, u32 sources, Source source, u32 targets, Target target) {
  for_each_group<DEPTH>(stride, [&](Size at, auto present) {
    Vec16 results[DEPTH] = {};
    reduce_group<T, RANKS>(results, at, stride.step, present, reduce, sources, source);
    const auto store_results = [&](u32 i) { store_group(target(i) + at, stride.step, present, results); };
    store_results(0);
    if (targets > 1) for_each_rank<RANKS>(1, targets, store_results);
  });
}

template <class T, class Size, class Source, class Target>
DEVICE void reduce_leftover(Threads threads, Size end, Reduce reduce, u32 sources, Source source, u32 targets,
                            Target target) {
  using Bits = typename T::Bits;
  for_each_leftover<Bits>(threads, end, [&](Size at) {
    auto total = widen(T{}, load_element<Bits>(source(0) + at));
    NO_UNROLL
    for (u32 i = 1; i < sources; ++i) total = combine(reduce, total, widen(T{}, load_element<Bits>(source(i) + at)));
    NO_UNROLL
    for (u32 i = 0; i < targets; ++i) store(target(i) + at, narrow(T{}, total));
  });
}
