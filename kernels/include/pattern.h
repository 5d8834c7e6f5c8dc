// Test data: small signed whole numbers, so that every reduction has one exact answer.
#pragma once
#include "mismatch.h"

DEVICE u32 pattern_salt(u32 seed, u32 slot) { return scramble(slot, scramble(0, seed)); }

typedef i32 Signed16 __attribute__((vector_size(16)));

// Of the four elements from `index` on. They differ for indices that are a multiple of 2^32 apart.
DEVICE Vec16 pattern_positions(u64 index) {
  const Vec16 low = u32(index) + Vec16{0, 1, 2, 3};
  const Vec16 high = u32(index >> 32) - Vec16(low < u32(index));
  return low + high * 0x27D4EB2Fu;
}

// Never 0, and at most `mask + 1` in size.
DEVICE Signed16 pattern_values(u32 salt, u32 rank, Vec16 positions, u32 mask) {
  const Vec16 bits = scramble_each(positions, salt + rank * 0xC2B2AE3Du);
  const Signed16 sizes = Signed16(bits & mask) + 1;
  return Signed16(bits) < 0 ? -sizes : sizes;
}
