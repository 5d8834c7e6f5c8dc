// The direct algorithm: each rank reads and writes its peers' own buffers, between two meetings.
#pragma once
#include "team.h"
#include "transfer.h"

struct DirectArgs {
  Team team;
  u64 bytes;
  u32 source_count, target_count;
  Reduce reduce;
  // What a block moves at a time from one source.
  u32 tile_bytes;
  // A private word that counts the tiles claimed in all launches so far.
  Address claims;
  Counters counters;
  Address sources[MAX_RANKS], targets[MAX_RANKS];
};

// Calls `work(tile)` for this block's tiles. Multiprocessors differ in speed, so each claims its next tile as it goes.
template <class Work>
DEVICE void for_each_tile(const DirectArgs& args, u64 earlier_launches, u32 tiles, Work work) {
  BLOCK_SHARED u32 next[2];
  const bool claims = tiles > block_count();
  NO_UNROLL
  for (u32 tile = block_id(), turn = 0; tile < tiles; turn ^= 1) {
    // Each tile is followed by one claim, so each launch makes as many claims as it has tiles.
    const u64 claim = claims && thread_id() == 0 ? local_atomic_add(args.claims, 1) : 0;
    work(tile);
    if (!claims) break;
    if (thread_id() == 0) next[turn] = u32(claim - earlier_launches * tiles) + block_count();
    block_barrier();
    tile = next[turn];
  }
}

// Calls `work(lane, offset, bytes)` for each tile of each of `lanes`, which advance side by side.
// The first meeting shows that every peer's buffers are ready, and the second that no peer is still using ours.
template <class Work>
DEVICE void between_meetings(const DirectArgs& args, u32 lanes, Work work) {
  const u32 tiles = u32((args.bytes + args.tile_bytes - 1) / args.tile_bytes) * lanes;
  const u64 steps = steps_so_far(args.team);
  if (!meet<AFTER_EARLIER_LAUNCHES>(args.team, args.counters, steps + 1)) return;
  // Not sooner: until the peers' blocks have started, ours could take their places on a GPU that we share.
  allow_next_launch();
  save_steps(args.team, steps + 2);
  for_each_tile(args, steps / 2, tiles, [&](u32 tile) {
    const u64 at = u64(tile / lanes) * args.tile_bytes, left = args.bytes - at;
    work(tile % lanes, at, left < args.tile_bytes ? u32(left) : args.tile_bytes);
  });
  meet(args.team, args.counters, steps + 2);
}

// The reduction of all sources goes to every target.
template <class T>
DEVICE void direct_reduce(const DirectArgs& args) {
  between_meetings(args, 1, [&](u32, u64 at, u32 bytes) {
    reduce_range<T>(
        this_block_alone(), bytes, args.reduce, args.source_count, [&](u32 i) { return args.sources[i] + at; },
        args.target_count, [&](u32 i) { return args.targets[i] + at; });
  });
}

// One source goes to every target, or each of several to its own.
DEVICE void direct_move(const DirectArgs& args) {
  const u32 fan_out = args.source_count == 1 ? args.target_count : 1;
  between_meetings(args, args.source_count, [&](u32 lane, u64 at, u32 bytes) {
    copy_range(this_block_alone(), bytes, args.sources[lane] + at, fan_out,
               [&](u32 i) { return args.targets[lane + i] + at; });
  });
}
