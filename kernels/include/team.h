// How the ranks of a collective keep in step. Block b of each rank meets only block b of the others.
#pragma once
#include "wait.h"

struct Team {
  Watch watch;
  // A private word for each block, counting its steps. It lives on the device so that a replayed graph moves on.
  Address steps;
  u32 rank, ranks;
};

// A row of MAX_RANKS counters for each block, in each rank's shared memory. Rank r writes only column r.
struct Counters {
  Address of_rank[MAX_RANKS];
};

// The first thing that a collective's kernel does with memory.
DEVICE u64 steps_so_far(const Team& team) {
  await_earlier_launches();
  return load<u64>(team.steps + 8 * block_id());
}

// Call only after a block barrier, so that every thread has read the old count.
DEVICE void save_steps(const Team& team, u64 steps) {
  if (thread_id() == 0) store(team.steps + 8 * block_id(), steps);
}

// The rank `distance` places after this one, so that each rank starts at a different peer.
DEVICE u32 rank_after(const Team& team, u32 distance) {
  const u32 rank = team.rank + distance;
  return rank < team.ranks ? rank : rank - team.ranks;
}

// Afterwards this block sees all that its fellows wrote before, and they have finished what they read before.
// A block that has written nothing yet may post with `AFTER_EARLIER_LAUNCHES`.
template <Order posting = Order::AcqRel>
DEVICE bool meet(const Team& team, const Counters& counters, u64 step) {
  const u64 row = 8ull * MAX_RANKS * block_id();
  block_barrier();
  NO_UNROLL
  for (u32 distance = 1 + thread_id(); distance < team.ranks; distance += block_width()) {
    store_flag<posting>(counters.of_rank[rank_after(team, distance)] + row + 8 * team.rank, step);
  }
  bool met = true;
  NO_UNROLL
  for (u32 distance = 1 + thread_id(); met && distance < team.ranks; distance += block_width()) {
    const u32 peer = rank_after(team, distance);
    met = await_count<Order::AcqRel>(team.watch, peer, counters.of_rank[team.rank] + row + 8 * peer, step);
  }
  return block_all(met);
}
