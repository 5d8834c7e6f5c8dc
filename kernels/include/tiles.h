// Dividing the memory that a pattern covers among blocks.
#pragma once
#include "pattern.h"

// Memory as slots of pieces of elements. Element e of piece p holds the reduction, over `ranks_combined` ranks from
// `first_rank + p`, of their pattern at `first_index + e`.
struct Extent {
  Address base, tally;
  u64 slot_bytes, piece_elements, first_index;
  u32 slots, pieces, first_rank, ranks_combined;
  u32 seed, element_bytes;
};

constexpr u32 TILE_ELEMENTS = 4096;

// Neighbouring elements of one piece.
struct Tile {
  Address base;
  u64 first_index;
  u32 elements, first_rank, salt;
};

// Calls `visit(tile)` for each of this block's tiles.
template <class Visit>
DEVICE void for_each_tile(const Extent& all, Visit visit) {
  const u32 tiles_per_piece = u32((all.piece_elements + TILE_ELEMENTS - 1) / TILE_ELEMENTS);
  NO_UNROLL
  for (u32 tile = block_id(); tile < all.slots * all.pieces * tiles_per_piece; tile += block_count()) {
    const u32 row = tile / tiles_per_piece, slot = row / all.pieces, piece = row % all.pieces;
    const u64 start = u64(tile % tiles_per_piece) * TILE_ELEMENTS, left = all.piece_elements - start;
    const Address base = all.base + slot * all.slot_bytes + (piece * all.piece_elements + start) * all.element_bytes;
    const u32 elements = left < TILE_ELEMENTS ? u32(left) : TILE_ELEMENTS;
    visit(Tile{base, all.first_index + start, elements, all.first_rank + piece, pattern_salt(all.seed, slot)});
  }
}
