// Test data: small signed whole numbers, so that every reduction has one exact answer.
#pragma once
#include "mismatch.h"

DEVICE u32 pattern_salt(u32 seed, u32 slot, u64 index) { return scramble(slot, scramble(u32(index >> 32), seed)); }

// Never 0, and at most `mask + 1` in size.
DEVICE i32 pattern_value(u32 salt, u32 rank, u64 index, u32 mask) {
  const u32 bits = scramble(u32(index), salt + rank * 0xC2B2AE3Du);
  const i32 size = i32(bits & mask) + 1;
  return bits >> 31 ? -size : size;
}
