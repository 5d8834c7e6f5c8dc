// Counting wrong words, and keeping the one at the lowest offset.
#pragma once
#include "primitives.h"

// `Words` is one word, or a vector of them.
template <class Words>
DEVICE Words scramble_each(Words positions, u32 salt) {
  Words bits = positions * 0x9E3779B1u + salt;
  bits = (bits ^ bits >> 15) * 0x85EBCA77u;
  return bits ^ bits >> 13;
}
DEVICE u32 scramble(u32 position, u32 salt) { return scramble_each(position, salt); }

// One thread's findings.
struct Mismatches {
  u64 count = 0, offset = 0;
  u32 expected = 0, actual = 0;
};

DEVICE void compare(Mismatches& found, u64 offset, u32 expected, u32 actual) {
  if (expected == actual) return;
  if (found.count++ == 0) found = {1, offset, expected, actual};
}

// The tally is five zeroed words of private memory: a count, then four that each hold the complement of the offset
// above 16 bits of the two values. The lowest offset wins all four, so no lock is needed. Read by src/rank/words.rs.
DEVICE void report(const Mismatches& found, Address tally) {
  if (found.count == 0) return;
  local_atomic_add(tally, found.count);
  const u64 values = u64(found.expected) << 32 | found.actual;
  for (u32 part = 0; part < 4; ++part) {
    local_atomic_max(tally + 8 + 8 * part, ~found.offset << 16 | u16(values >> 16 * part));
  }
}
