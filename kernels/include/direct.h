// The direct algorithm: each rank reads and writes its peers' own buffers, between two meetings.
#pragma once
#include "team.h"
#include "transfer.h"

struct DirectArgs {
  Team team;
  u64 bytes;
  u32 source_count, target_count;
  Reduce reduce;
  u32 unused;
  Counters counters;
  Address sources[MAX_RANKS], targets[MAX_RANKS];
};

// The first meeting shows that every peer's buffers are ready, and the second that no peer is still using ours.
template <class Work>
DEVICE void between_meetings(const DirectArgs& args, Work work) {
  const u64 steps = steps_so_far(args.team);
  if (!meet(args.team, args.counters, steps + 1)) return;
  save_steps(args.team, steps + 2);
  work();
  meet(args.team, args.counters, steps + 2);
}

// The reduction of all sources goes to every target.
template <class T>
DEVICE void direct_reduce(const DirectArgs& args) {
  between_meetings(args, [&] {
    reduce_range<T>(
        whole_grid(), args.bytes, args.reduce, args.source_count, [&](u32 i) { return args.sources[i]; },
        args.target_count, [&](u32 i) { return args.targets[i]; });
  });
}

// The targets are dealt evenly to the sources: one source goes to them all, or each to its own.
DEVICE void direct_move(const DirectArgs& args) {
  between_meetings(args, [&] {
    const u32 fan_out = args.source_count == 1 ? args.target_count : 1;
#pragma GCC unroll 1
    for (u32 s = 0; s < args.source_count; ++s) {
      copy_range(whole_grid(), args.bytes, args.sources[s], fan_out, [&](u32 i) { return args.targets[s + i]; });
    }
  });
}
