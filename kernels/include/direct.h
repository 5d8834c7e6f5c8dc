// The direct and pull algorithms: each rank works on its peers' own buffers, between two rank barriers.
#pragma once
#include "launch.h"
#include "rank_barrier.h"
#include "transfer.h"

template <u32 RANKS>
struct DirectArgs {
  CommonArgs common;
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
  u32 launches_late;
  // Whether the target is a source that the peers read too.
  u32 overwrites_input;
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
  return args.claims && is_last_thread() ? local_atomic_increment(args.claims, args.tiles - 1) : 0;
}

// The tile after `index`. `turn` changes from one call to the next.
template <class Args>
DEVICE u32 next_tile(const Args& args, u32 index, u32 claim, u32 turn) {
  BLOCK_SHARED u32 next[2];
  if (!args.claims) return index + block_count();
  if (is_last_thread()) next[turn] = claim + block_count();
  block_barrier();
  return next[turn];
}

// A block's two barriers. The first shows that every peer's buffers are ready, and the second that no peer is still
// using ours.
//
// A counter holds the number of second barriers, times STEP, plus 1 while its writer is between the two. So the first
// signal is always the same, and leaves without waiting for the count to be loaded.
template <class Args>
class Barriers {
 public:
  // Begins the launch, and arrives at the first barrier.
  METHOD explicit Barriers(const Args& args) : args(args), barrier(args.peers, args.common.ranks - 1) {
    // Each thread that serves a peer keeps a count of its own.
    own_count = computed_now(args.common.steps + 8 * (MAX_RANKS * block_id() + thread_id()));
    const u32 fetch_at = block_id() * args.prefetch_per_block;
    const u32 unfetched = fetch_at < args.prefetch_bytes && is_last_thread() ? args.prefetch_bytes - fetch_at : 0;
    const u32 fetch_bytes = computed_now(unfetched < args.prefetch_per_block ? unfetched : args.prefetch_per_block);
    const Address stamp = begin_launch(args);
    barrier.signal_low<WITHOUT_NEW_DATA>(1);
    count = barrier.serves_a_peer() ? load<u64>(own_count) : 0;
    if (fetch_bytes) prefetch(args.prefetch_from + fetch_at, fetch_bytes);
    stamp_operation(stamp);
  }

  // False in every thread if a peer did not come.
  METHOD bool pass_first() const {
    const bool came = barrier.wait_past<BEFORE_BULK_LOADS>(args.common.watchdog, count);
    if (barrier.serves_a_peer()) store(own_count, count + STEP);
    if (!block_all(came)) return false;
    // The peers' blocks are running, so our next launch can no longer take their places on a GPU that we share.
    if (!args.launches_late) launch_dependents();
    return true;
  }

  // The second barrier of a block that has only read from its peers, in two halves.
  METHOD void finish_reading() const {
    block_barrier();
    barrier.signal<WITHOUT_NEW_DATA>(count + STEP);
  }

  // False in the threads whose peers did not come. The others go on at once.
  METHOD bool await_readers() const { return barrier.wait_past<BEFORE_BULK_LOADS>(args.common.watchdog, count + 1); }

  // The second barrier of a block that has written to its peers.
  METHOD void publish() const {
    block_barrier();
    barrier.signal<Order::AcqRel>(count + STEP);
    launch_dependents();
    barrier.wait_past<Order::AcqRel>(args.common.watchdog, count + 1);
  }

 private:
  static constexpr u64 STEP = 1 << 16;

  const Args& args;
  const RankBarrier barrier;
  Address own_count;
  u64 count;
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
  if (args.writes_to_peers) return barriers.publish();
  barriers.finish_reading();
  barriers.await_readers();
}

// Four or eight loads in flight for each thread.
template <u32 RANKS>
constexpr u32 DEPTH_FOR = RANKS == 2 ? 4 : 1;

// Sums have kernels of their own. Code for the other reductions in their midst would make them miss the instruction
// cache, which costs half types up to 10%.
template <bool SUMS>
DEVICE Reduce known_reduction(Reduce reduce) {
  return SUMS ? Reduce::Sum : reduce == Reduce::Min ? Reduce::Min : Reduce::Max;
}

// The reduction of all sources goes to every target.
template <class T, bool SUMS, u32 RANKS>
DEVICE void direct_reduce(const DirectArgs<RANKS>& args) {
  const Reduce reduce = known_reduction<SUMS>(args.reduce);
  const u32 sources = args.source_count, targets = args.target_count;
  const auto source = [&](u32 i) { return args.sources[i]; };
  const auto target = [&](u32 i) { return args.targets[i]; };
  between_barriers(
      args, 1,
      [&](Tile tile) {
        reduce_vectors<T, RANKS, DEPTH_FOR<RANKS>>(tile.stride, reduce, sources, source, targets, target);
      },
      [&] { reduce_leftover<T>(this_block(), args.bytes, reduce, sources, source, targets, target); });
}

// A pull in which each block has one tile, and each thread one group of whole vectors. Results that replace the input
// stay in registers until the peers have read that.
template <class T, bool SUMS, u32 RANKS>
DEVICE void pull_once(const DirectArgs<RANKS>& args) {
  const Stride<u64> stride = locate_tile(args, 1, block_id()).stride;
  const auto present = [&](u32 k) { return stride.first + k * stride.step < stride.end; };
  // The general kernel picks its sources at run time, so it cannot keep them in registers.
  Address sources[BATCH<RANKS>];
  UNROLL
  for (u32 i = 0; i < BATCH<RANKS>; ++i) sources[i] = computed_now(args.sources[i] + stride.first);
  const auto source = [&](u32 i) { return IS_GENERAL<RANKS> ? args.sources[i] + stride.first : sources[i]; };
  const Address target = computed_now(args.targets[0] + stride.first);
  const Barriers<DirectArgs<RANKS>> barriers(args);
  if (!barriers.pass_first()) return;

  Vec16 results[DEPTH_FOR<RANKS>] = {};
  reduce_group<T, RANKS>(results, 0ull, stride.step, present, known_reduction<SUMS>(args.reduce), args.source_count,
                         source);
  if (args.overwrites_input) {
    u32 mixed = 0;
    UNROLL
    for (const Vec16& result : results) mixed ^= result[0];
    await_loads(mixed);
  } else {
    store_group(target, stride.step, present, results);
  }
  barriers.finish_reading();
  const bool came = barriers.await_readers();
  if (args.overwrites_input && block_all(came)) store_group(target, stride.step, present, results);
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
