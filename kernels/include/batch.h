// A thread takes its ranks in batches, so that the loads of a batch are in flight together.
#pragma once
#include "element.h"

// The kernels for up to 2, 4 and 8 ranks have one batch, and are used only where the next smaller would not do. The
// general kernel, for up to MAX_RANKS, loops.
template <u32 RANKS>
constexpr bool IS_GENERAL = RANKS == MAX_RANKS;
template <u32 RANKS>
constexpr u32 BATCH = IS_GENERAL<RANKS> ? 4 : RANKS;

// `rank < count`, decided at compile time where possible.
template <u32 RANKS>
DEVICE bool is_among(u32 rank, u32 count) {
  return (!IS_GENERAL<RANKS> && rank <= RANKS / 2) || rank < count;
}

// Calls `visit(first)` with the first rank of each batch, until it returns false.
template <u32 RANKS, class Visit>
DEVICE bool for_each_batch(u32 count, Visit visit) {
  if (!IS_GENERAL<RANKS>) return visit(0u);
  NO_UNROLL
  for (u32 first = 0; first < count; first += BATCH<RANKS>) {
    if (!visit(first)) return false;
  }
  return true;
}

// Calls `visit(rank)` for each rank from `first` on, below `count`.
template <u32 RANKS, class Visit>
DEVICE void for_each_rank(u32 first, u32 count, Visit visit) {
  if (IS_GENERAL<RANKS>) {
    NO_UNROLL
    for (u32 rank = first; rank < count; ++rank) visit(rank);
  } else {
    UNROLL
    for (u32 rank = first; rank < RANKS; ++rank) {
      if (is_among<RANKS>(rank, count)) visit(rank);
    }
  }
}

// Adds `data(k)`, of rank `first + k`, to the totals. Ranks go in order, so that every rank rounds a sum alike.
template <u32 RANKS, class RunningTotals, class Data>
DEVICE void accumulate_batch(RunningTotals& totals, Reduce reduce, u32 first, u32 count, Data data) {
  const auto fold = [&](Reduce known, auto data) {
    if (first == 0) {
      begin(totals, data(0));
    } else {
      accumulate(totals, known, data(0));
    }
    UNROLL
    for (u32 k = 1; k < BATCH<RANKS>; ++k) {
      if (is_among<RANKS>(first + k, count)) accumulate(totals, known, data(k));
    }
  };
  // Sums get code of their own, with no choice left in it.
  if (__builtin_expect(reduce == Reduce::Sum, 1)) {
    fold(Reduce::Sum, data);
  } else {
    // Otherwise all elements are widened before the branch, into more registers than there are.
    fold(reduce == Reduce::Min ? Reduce::Min : Reduce::Max, [&](u32 k) { return computed_now(data(k)); });
  }
}
