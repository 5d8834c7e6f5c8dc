// The direct and pull algorithms: each rank works on its peers' own buffers, between two rank barriers.
#pragma once
#include "rank_barrier.h"
#include "team.h"
#include "transfer.h"

template <u32 RANKS>
struct DirectArgs {
  Team team;
  u64 bytes;
  // A private word, zero between launches, from which blocks claim tiles. With 0 they take tiles in turn.
  Address claims;
  // The rank's own input, which is fetched into the cache during the first barrier.
  Address prefetch_from;
  u32 prefetch_bytes, prefetch_per_block;
  u32 source_count, target_count;
  Reduce reduce;
  // The most that a block takes at a time from one source.
  u32 tile_bytes;
  u32 tiles;
  // Whether any rank writes to another's buffers. If none does, the second barrier publishes nothing.
  u32 writes_to_peers;
  // Whether the next launch starts only after the release of those writes, which it would slow down.
  u32 launches_late, unused;
  PeerCounters peers[RANKS];
  Address sources[RANKS], targets[RANKS];
};

// One thread's share of a tile, in one of the lanes that advance side by side.
struct Tile {
  u32 lane;
  Stride<u64> stride;
};

// A tile past the last is empty.
template <class Args>
DEVICE Tile locate_tile(const Args& args, u32 lanes, u32 index) {
  const u64 begin = u64(index / lanes) * args.tile_bytes;
  const u64 end = begin + args.tile_bytes < args.bytes ? begin + args.tile_bytes : args.bytes;
  const Stride<u64> stride = stride_over(this_block(), begin, end);
  return {computed_now(index % lanes), {computed_now(stride.first), stride.step, computed_now(stride.end)}};
}

// A block claims its next tile as it begins one, which evens out multiprocessors of unequal speed. There is one claim
// for each tile, so the count ends at 0 again.
template <class Args>
DEVICE u32 claim_tile(const Args& args) {
  return args.claims && does_chores() ? local_atomic_increment(args.claims, args.tiles - 1) : 0;
}

// The tile after `index`. `turn` changes from one call to the next.
template <class Args>
DEVICE u32 next_tile(const Args& args, u32 index, u32 claim, u32 turn) {
  BLOCK_SHARED u32 next[2];
  if (!args.claims) return index + block_count();
  if (does_chores()) next[turn] = claim + block_count();
  block_barrier();
  return next[turn];
}

// A block's two barriers. The first shows that every peer's buffers are ready, and the second that no peer is still
// using ours.
template <class Args>
class Barriers {
 public:
  // Begins the launch, and arrives at the first barrier.
  METHOD explicit Barriers(const Args& args) : args(args), barrier(args.peers, args.team.ranks - 1) {
    // Each thread that serves a peer keeps a count of its own.
    const Address step_count = computed_now(args.team.steps + 8 * (MAX_RANKS * block_id() + thread_id()));
    const u32 fetch_at = block_id() * args.prefetch_per_block;
    const u32 unfetched = fetch_at < args.prefetch_bytes && does_chores() ? args.prefetch_bytes - fetch_at : 0;
    const u32 fetch_bytes = computed_now(unfetched < args.prefetch_per_block ? unfetched : args.prefetch_per_block);
    const Address stamp = begin_launch(args);
    step = barrier.serves_a_peer() ? load<u64>(step_count) : 0;
    if (fetch_bytes) prefetch(args.prefetch_from + fetch_at, fetch_bytes);
    barrier.signal<WITHOUT_NEW_DATA>(step + 1);
    if (barrier.serves_a_peer()) store(step_count, step + 2);
    stamp_operation(stamp);
  }

  // False in every thread if a peer did not come.
  METHOD bool pass_first() const {
    if (!block_all(barrier.wait<BEFORE_BULK_LOADS>(args.team.watch, step + 1))) return false;
    // The peers' blocks are running, so our next launch can no longer take their places on a GPU that we share.
    if (!args.launches_late) launch_dependents();
    return true;
  }

  // False in the threads whose peers did not come. The others go on at once.
  METHOD bool pass_second(bool publishes) const {
    block_barrier();
    if (publishes) {
      barrier.signal<Order::AcqRel>(step + 2);
      launch_dependents();
      return barrier.wait<Order::AcqRel>(args.team.watch, step + 2);
    }
    barrier.signal<WITHOUT_NEW_DATA>(step + 2);
    return barrier.wait<BEFORE_BULK_LOADS>(args.team.watch, step + 2);
  }

 private:
  const Args& args;
  const RankBarrier barrier;
  u64 step;
};

// Calls `work(tile)` for this block's tiles, and in one block `finish()` for what is less than a vector.
template <class Args, class Work, class Finish>
DEVICE void between_barriers(const Args& args, u32 lanes, Work work, Finish finish) {
  Tile tile = locate_tile(args, lanes, block_id());
  const bool has_one_tile = computed_now(u32(args.tiles <= block_count() && args.bytes % 16 == 0));
  const Barriers<Args> barriers(args);
  u32 claim = has_one_tile || block_id() >= args.tiles ? 0 : claim_tile(args);
  if (!barriers.pass_first()) return;
  NO_UNROLL
  for (u32 index = block_id(), turn = 0;; turn ^= 1) {
    work(tile);
    if (__builtin_expect(has_one_tile, 1)) break;
    if (index < args.tiles) index = next_tile(args, index, claim, turn);
    if (index >= args.tiles) {
      if (block_id() == 0) finish();
      break;
    }
    claim = claim_tile(args);
    tile = locate_tile(args, lanes, index);
  }
  barriers.pass_second(args.writes_to_peers);
}

// Four or eight loads in flight for each thread.
template <u32 RANKS>
constexpr u32 DEPTH_FOR = RANKS == 2 ? 4 : 1;

// The reduction of all sources goes to every target.
template <class T, u32 RANKS>
DEVICE void direct_reduce(const DirectArgs<RANKS>& args) {
  const u32 sources = args.source_count, targets = args.target_count;
  const auto source = [&](u32 i) { return args.sources[i]; };
  const auto target = [&](u32 i) { return args.targets[i]; };
  between_barriers(
      args, 1,
      [&](Tile tile) {
        reduce_vectors<T, RANKS, DEPTH_FOR<RANKS>>(tile.stride, args.reduce, sources, source, targets, target);
      },
      [&] { reduce_leftover<T>(this_block(), args.bytes, args.reduce, sources, source, targets, target); });
}

// An allreduce that may overwrite its input: results stay in registers until the peers have read that. Each block has
// one tile, and each thread one group of whole vectors.
template <class T, u32 RANKS>
DEVICE void pull_in_place(const DirectArgs<RANKS>& args) {
  const Stride<u64> stride = locate_tile(args, 1, block_id()).stride;
  const auto present = [&](u32 k) { return stride.first + k * stride.step < stride.end; };
  const Barriers<DirectArgs<RANKS>> barriers(args);
  if (!barriers.pass_first()) return;
  Vec16 results[DEPTH_FOR<RANKS>] = {};
  reduce_group<T, RANKS>(results, stride.first, stride.step, present, args.reduce, args.source_count,
                         [&](u32 i) { return args.sources[i]; });
  if (block_all(barriers.pass_second(false)))
    store_group(args.targets[0] + stride.first, stride.step, present, results);
}

// One source goes to every target, or each of several to its own.
DEVICE void move_directly(const DirectArgs<MAX_RANKS>& args) {
  const u32 lanes = args.source_count, fan_out = lanes == 1 ? args.target_count : 1;
  const auto targets_of = [&](u32 lane) { return [&args, lane](u32 i) { return args.targets[lane + i]; }; };
  between_barriers(
      args, lanes,
      [&](Tile tile) { copy_vectors(tile.stride, args.sources[tile.lane], fan_out, targets_of(tile.lane)); },
      [&] {
        NO_UNROLL
        for (u32 lane = 0; lane < lanes; ++lane)
          copy_leftover(this_block(), args.bytes, args.sources[lane], fan_out, targets_of(lane));
      });
}
