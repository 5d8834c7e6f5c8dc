// A launch's clock stamps. Mirrored in src/sampling/stamps.rs.
#pragma once
#include "primitives.h"

// Both clocks at the start, both at the end, and then the stamps. The host turns fine ticks into time by the ratio.
enum StampWord : u64 { CLOCKS_AT_START = 0, CLOCKS_AT_END = 16, FIRST_STAMP = 32 };

// Reads both clocks just as the steady one steps, since a step can be as long as a microsecond.
DEVICE void note_clocks(Address to) {
  if (thread_id() != 0) return;
  const u64 before = steady_ticks();
  u64 steady = before;
  NO_UNROLL
  for (u32 polls = 0; steady == before && polls < 4096; ++polls) steady = steady_ticks();
  store(to + 8, fine_ticks());
  store(to, steady);
}

DEVICE void stamp(Address stamps, u32 index, u64 ticks) {
  if (thread_id() == 0) store(stamps + FIRST_STAMP + 8ull * index, ticks);
}
