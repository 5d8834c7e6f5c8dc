// One step in which every rank writes to the others' mailboxes and then empties its own. It reads only local memory.
//
// A mailbox has two halves, used in turn. Every rank hears from every other in each step, even with nothing to
// receive, so none gets two steps ahead and overwrites a half that is still being read.
#pragma once
#include "packet.h"
#include "team.h"
#include "transfer.h"

// What passes between this rank and one other. In a rank's own lane, `inbox` is `send`.
struct Lane {
  Address send, outbox;
  u64 send_bytes;
  Address receive, inbox;
  u64 receive_bytes;
};

struct ExchangeArgs {
  Team team;
  // The most bytes in any lane of any rank.
  u64 longest;
  u32 half_bytes;
  Reduce reduce;
  Lane lanes[MAX_RANKS];
};

struct StagedArgs {
  ExchangeArgs exchange;
  // Each block's part of a mailbox's half.
  u64 chunk_bytes;
  Counters counters;
};

// The 8 bytes at `at`, of which those past `bytes` read as zero.
DEVICE u64 load_payload(Address base, u32 at, u32 bytes) {
  if (at + 8 <= bytes && base % 8 == 0) return load<u64>(base + at);
  u64 data = 0;
  NO_UNROLL
  for (u32 i = 0; i < 8 && at + i < bytes; i += 2) data |= u64(load<u16>(base + at + i)) << 8 * i;
  return data;
}

DEVICE void store_payload(Address base, u32 at, u32 bytes, u64 data) {
  if (at + 8 <= bytes && base % 8 == 0) return store(base + at, data);
  NO_UNROLL
  for (u32 i = 0; i < 8 && at + i < bytes; i += 2) store(base + at + i, u16(data >> 8 * i));
}

// Lanes are taken this many at a time, so that their loads overlap.
constexpr u32 LANES_AT_ONCE = 2;

DEVICE void send_packets(const ExchangeArgs& args, u32 at, u32 slot, u32 flag) {
  NO_UNROLL
  for (u32 first = 1; first < args.team.ranks; first += LANES_AT_ONCE) {
    u64 data[LANES_AT_ONCE] = {};
#pragma GCC unroll 2
    for (u32 k = 0; k < LANES_AT_ONCE; ++k) {
      if (first + k >= args.team.ranks) break;
      const Lane& lane = args.lanes[rank_after(args.team, first + k)];
      data[k] = load_payload(lane.send, at, u32(lane.send_bytes));
    }
#pragma GCC unroll 2
    for (u32 k = 0; k < LANES_AT_ONCE; ++k) {
      if (first + k >= args.team.ranks) break;
      const Lane& lane = args.lanes[rank_after(args.team, first + k)];
      if (at == 0 || at < u32(lane.send_bytes)) send_packet<Ll16>(lane.outbox + slot, data[k], flag);
    }
  }
}

// Calls `take(rank, data)` in rank order, so that every rank rounds a sum alike.
template <class Take>
DEVICE bool receive_packets(const ExchangeArgs& args, u32 at, u32 slot, u32 flag, Take take) {
  NO_UNROLL
  for (u32 first = 0; first < args.team.ranks; first += LANES_AT_ONCE) {
    Ll16 packets[LANES_AT_ONCE] = {};
#pragma GCC unroll 2
    for (u32 k = 0; k < LANES_AT_ONCE; ++k) {
      if (first + k >= args.team.ranks) break;
      const Lane& lane = args.lanes[first + k];
      if (first + k == args.team.rank) {
        packets[k].low = load_payload(lane.send, at, u32(lane.receive_bytes));
      } else if (at == 0 || at < u32(lane.receive_bytes)) {
        peek(packets[k], lane.inbox + slot);
      }
    }
#pragma GCC unroll 2
    for (u32 k = 0; k < LANES_AT_ONCE; ++k) {
      const u32 peer = first + k;
      if (peer >= args.team.ranks) break;
      const Lane& lane = args.lanes[peer];
      if (at != 0 && at >= u32(lane.receive_bytes)) continue;
      const bool own = peer == args.team.rank, arrived = own || bears(packets[k], flag);
      if (!arrived && !await_packet(args.team.watch, peer, lane.inbox + slot, flag, packets[k])) return false;
      take(peer, own ? packets[k].low : payload(packets[k]));
    }
  }
  return true;
}

// A thread sends all of its offsets before it receives the same ones, so the output may be the input.
template <class Receive>
DEVICE void packet_exchange(const ExchangeArgs& args, Receive receive) {
  const u64 step = steps_so_far(args.team) + 1;
  // The host lets the next launch start early only where there is room for both.
  allow_next_launch();
  const u32 flag = u32(step), half = flag % 2 * args.half_bytes, end = u32(args.longest);
  const u32 start = 8 * (block_id() * block_width() + thread_id()), stride = 8 * block_count() * block_width();
  NO_UNROLL
  for (u32 at = start; at < end; at += stride) send_packets(args, at, half + 2 * at, flag);
  NO_UNROLL
  for (u32 at = start; at < end; at += stride) {
    if (!receive(at, half + 2 * at, flag)) break;
  }
  block_barrier();
  save_steps(args.team, step);
}

DEVICE void packet_move(const ExchangeArgs& args) {
  packet_exchange(args, [&](u32 at, u32 slot, u32 flag) {
    return receive_packets(args, at, slot, flag, [&](u32 rank, u64 data) {
      store_payload(args.lanes[rank].receive, at, u32(args.lanes[rank].receive_bytes), data);
    });
  });
}

// Every lane has the same `receive`, which gets the reduction.
template <class T>
DEVICE void packet_reduce(const ExchangeArgs& args) {
  packet_exchange(args, [&](u32 at, u32 slot, u32 flag) {
    Total<T> low = {}, high = {};
    const bool arrived = receive_packets(args, at, slot, flag, [&](u32 rank, u64 data) {
      if (rank == 0) {
        low = total_of<T>(u32(data));
        high = total_of<T>(u32(data >> 32));
      } else {
        accumulate(low, args.reduce, u32(data));
        accumulate(high, args.reduce, u32(data >> 32));
      }
    });
    const Lane& lane = args.lanes[0];
    if (arrived) store_payload(lane.receive, at, u32(lane.receive_bytes), u64(word_of(high)) << 32 | word_of(low));
    return arrived;
  });
}

// Plain data and then a flag, a chunk at a time. `receive(at, length, source)` empties the mailboxes.
template <class Receive>
DEVICE void staged_exchange(const StagedArgs& staged, Receive receive) {
  const ExchangeArgs& args = staged.exchange;
  u64 step = steps_so_far(args.team);
  NO_UNROLL
  for (u64 at = block_id() * staged.chunk_bytes; at < args.longest; at += block_count() * staged.chunk_bytes) {
    const u64 slot = ++step % 2 * args.half_bytes + block_id() * staged.chunk_bytes;
    const auto length = [&](u64 bytes) {
      return u32(bytes <= at ? 0 : bytes - at < staged.chunk_bytes ? bytes - at : staged.chunk_bytes);
    };
    NO_UNROLL
    for (u32 distance = 1; distance < args.team.ranks; ++distance) {
      const Lane& lane = args.lanes[rank_after(args.team, distance)];
      copy_range(this_block_alone(), length(lane.send_bytes), lane.send + at, lane.outbox + slot);
    }
    if (!meet(args.team, staged.counters, step)) return;
    save_steps(args.team, step);
    receive(at, length, [&](u32 rank) { return args.lanes[rank].inbox + (rank == args.team.rank ? at : slot); });
  }
}

DEVICE void staged_move(const StagedArgs& staged) {
  const ExchangeArgs& args = staged.exchange;
  staged_exchange(staged, [&](u64 at, auto length, auto source) {
    NO_UNROLL
    for (u32 rank = 0; rank < args.team.ranks; ++rank) {
      const Lane& lane = args.lanes[rank];
      copy_range(this_block_alone(), length(lane.receive_bytes), source(rank), lane.receive + at);
    }
  });
}

template <class T>
DEVICE void staged_reduce(const StagedArgs& staged) {
  const ExchangeArgs& args = staged.exchange;
  staged_exchange(staged, [&](u64 at, auto length, auto source) {
    const Lane& lane = args.lanes[0];
    reduce_range<T>(this_block_alone(), length(lane.receive_bytes), args.reduce, args.team.ranks, source, 1,
                    [&](u32) { return lane.receive + at; });
  });
}
