// The packet and sentinel algorithms: every rank writes packets into its peers' mailboxes, and then polls its own.
//
// Mailboxes are double-buffered by the parity of the flag, which is a counter in device memory. Every rank hears from
// every other in each launch, so none gets two launches ahead and overwrites a buffer that is still being read.
//
// The kernels for up to 2, 4 and 8 ranks have a thread for each payload of a lane, and no loop but their polls.
#pragma once
#include "batch.h"
#include "launch.h"
#include "packet.h"

// A mailbox is made of rows, in which each sender has this many bytes. A thread's slots so lie at fixed distances.
constexpr u32 SENDER_BYTES = 512;

// Lane i holds what goes to the i-th peer after this rank, and what comes from rank i. The lanes of peers that get or
// send nothing still carry one packet. Unused lanes are zero.
struct Lane {
  // `outbox` is our place in the first row of the peer's mailbox.
  Address send, outbox;
  Address receive;
  u32 send_bytes;
  // How much arrives, and how much of that is kept.
  u32 poll_bytes, receive_bytes;
  u32 unused;
};

template <u32 RANKS>
struct ExchangeArgs {
  CommonArgs common;
  Address inbox;
  // What this rank has for itself, and where that or the reduction goes.
  Address own, result;
  u32 own_bytes;
  // The most bytes in any lane, and at least 1.
  u32 longest;
  // The distance between the mailbox's two buffers.
  u32 buffer_bytes;
  // Where the allgather of a two-shot allreduce begins within a buffer, or 0 for one step.
  u32 second_step;
  // Whether the size is not made of whole, aligned payloads.
  u32 is_ragged;
  Reduce reduce;
  Lane lanes[RANKS];
};

// Only the general kernel takes addresses that are not aligned to a payload. An aligned load may read past `bytes`.
template <class Payload, u32 RANKS>
DEVICE Payload load_payload(Address base, u32 at, u32 bytes) {
  if (!IS_GENERAL<RANKS> || base % sizeof(Payload) == 0) return load<Payload>(base + at);
  u32 words[sizeof(Payload) / 4] = {};
  UNROLL
  for (u32 i = 0; i < sizeof(Payload); i += 2) {
    if (at + i < bytes) words[i / 4] |= u32(load<u16>(base + at + i)) << i % 4 * 8;
  }
  Payload data;
  join_words(data, words);
  return data;
}

template <u32 RANKS, class Payload>
DEVICE bool is_whole(Address base, u32 at, u32 bytes) {
  return at + u32(sizeof(Payload)) <= bytes && (!IS_GENERAL<RANKS> || base % sizeof(Payload) == 0);
}

template <u32 RANKS, class Payload>
DEVICE void store_whole(Address base, u32 at, u32 bytes, Payload data) {
  if (is_whole<RANKS, Payload>(base, at, bytes)) store(base + at, data);
}

// Stores what `store_whole` leaves: the part of a payload that lies before `bytes`, or one that is not aligned.
template <u32 RANKS, class Payload>
DEVICE void store_ragged(Address base, u32 at, u32 bytes, Payload data) {
  if (is_whole<RANKS, Payload>(base, at, bytes)) return;
  u64 low = u64(word_at(data, 1)) << 32 | word_at(data, 0);
  u64 high = sizeof data == 16 ? u64(word_at(data, 3)) << 32 | word_at(data, 2) : 0;
  NO_UNROLL
  for (u32 i = at; i < at + sizeof data && i < bytes; i += 2) {
    store(base + i, u16(low));
    low = high << 48 | low >> 16;
    high >>= 16;
  }
}

// One thread's part in a launch. `at` is always an offset into a lane's data.
template <class Packet, u32 RANKS>
class Exchange {
 public:
  using Payload = typename Packet::Payload;

  // Begins the launch, and sends all of its first step, so that the output may be the input. With `multicasts`, every
  // peer gets `own`.
  METHOD Exchange(const ExchangeArgs<RANKS>& args, bool multicasts) : args(args) {
    const u32 thread = block_id() * block_width() + thread_id();
    start = computed_now(u32(sizeof(Payload)) * thread);
    first_slot = computed_now(slot_in_buffer(start));
    // Each thread keeps a count of its own, which takes no block barrier.
    const Address step_count = computed_now(args.common.steps + 4 * thread);
    // A thread with nothing of its own loads the first payload, which takes no branch.
    const Address own_at = computed_now(args.own + (start < args.own_bytes ? start : 0));
    const Address stamp = begin_launch(args);
    flag = load<u32>(step_count) + 1;
    if (!IS_GENERAL<RANKS>) first_own = load<Payload>(own_at);
    for_each_payload(args.longest, [&](u32 at) {
      if (multicasts) {
        multicast(slot(at), own(at));
      } else {
        scatter(at);
      }
      return true;
    });
    store(step_count, flag);
    stamp_operation(stamp);
  }

  // Calls `visit(at)` for each of this thread's payloads, until it returns false.
  template <class Visit>
  METHOD bool for_each_payload(u32 bytes, Visit visit) const {
    if (!IS_GENERAL<RANKS>) return start >= bytes || visit(start);
    NO_UNROLL
    for (u32 at = start; at < bytes; at += sizeof(Payload) * block_count() * block_width()) {
      if (!visit(at)) return false;
    }
    return true;
  }

  // The offset of sender 0's packet in a mailbox.
  METHOD u32 slot(u32 at) const {
    return flag % 2 * args.buffer_bytes + (IS_GENERAL<RANKS> ? slot_in_buffer(at) : first_slot);
  }

  METHOD Payload own(u32 at) const {
    return IS_GENERAL<RANKS> ? load_payload<Payload, RANKS>(args.own, at, args.own_bytes) : first_own;
  }

  // Gives the data as the peers get it, so that all ranks hold the same NaN.
  METHOD Payload multicast(u32 slot, Payload data) const {
    Packet packet;
    pack(packet, data, flag);
    // Lane i is for a peer if there is a rank i + 1.
    for_each_rank<RANKS>(1, args.common.ranks, [&](u32 next) { post(args.lanes[next - 1].outbox + slot, packet); });
    return payload(packet);
  }

  // Stores what each peer sent in its lane's `receive`.
  METHOD bool gather(u32 at, u32 slot) const {
    return for_each_batch<RANKS>(args.common.ranks, [&](u32 first) {
      const auto wanted = [&](u32 rank) { return at < args.lanes[rank].poll_bytes; };
      return receive(first, slot, Payload{}, wanted, [&](const Packet* packets) {
        const Lane* lanes = args.lanes + first;
        UNROLL
        for (u32 k = 0; k < WIDTH; ++k)
          store_whole<RANKS>(lanes[k].receive, at, lanes[k].receive_bytes, payload(packets[k]));
        if (__builtin_expect(!args.is_ragged, 1)) return;
        UNROLL
        for (u32 k = 0; k < WIDTH; ++k)
          store_ragged<RANKS>(lanes[k].receive, at, lanes[k].receive_bytes, payload(packets[k]));
      });
    });
  }

  METHOD void store_result(u32 at, Payload data) const {
    store_whole<RANKS>(args.result, at, args.own_bytes, data);
    if (__builtin_expect(args.is_ragged, 0)) store_ragged<RANKS>(args.result, at, args.own_bytes, data);
  }

  // Reduces `own` with what every peer sent, and calls `use(result)`.
  template <class T, class Use>
  METHOD bool reduce(u32 at, Use use) const {
    const u32 ranks = args.common.ranks;
    const auto is_peer = [&](u32 rank) { return args.lanes[rank].poll_bytes != 0; };
    Totals<T, sizeof(Payload)> totals = {};
    return for_each_batch<RANKS>(ranks, [&](u32 first) {
      return receive(first, slot(at), own(at), is_peer, [&](const Packet* packets) {
        accumulate_batch<RANKS>(totals, args.reduce, first, ranks, [&](u32 k) { return payload(packets[k]); });
        if (!IS_GENERAL<RANKS> || first + WIDTH >= ranks) use(result_of<Payload>(totals));
      });
    });
  }

 private:
  static constexpr u32 WIDTH = BATCH<RANKS>;

  METHOD static u32 slot_in_buffer(u32 at) {
    const u32 sent = at * (Packet::BYTES / sizeof(Payload));
    return sent / SENDER_BYTES * (SENDER_BYTES * RANKS) + sent % SENDER_BYTES;
  }

  METHOD void scatter(u32 at) const {
    for_each_batch<RANKS>(args.common.ranks - 1, [&](u32 first) {
      const auto sends = [&](u32 k) { return first + k + 1 < RANKS && at < args.lanes[first + k].send_bytes; };
      Payload data[WIDTH] = {};
      UNROLL
      for (u32 k = 0; k < WIDTH; ++k) {
        const Lane& lane = args.lanes[first + k];
        if (sends(k)) data[k] = load_payload<Payload, RANKS>(lane.send, at, lane.send_bytes);
      }
      const u32 to = computed_now(slot(at));
      UNROLL
      for (u32 k = 0; k < WIDTH; ++k) {
        Packet packet;
        pack(packet, data[k], flag);
        if (sends(k)) post(args.lanes[first + k].outbox + to, packet);
      }
      return true;
    });
  }

  // Polls a batch's `wanted` senders until all have come, and calls `use(packets)`. The others' hold `fallback`.
  template <class Wanted, class Use>
  METHOD bool receive(u32 first, u32 slot, Payload fallback, Wanted wanted, Use use) const {
    const Address slots = args.inbox + (slot + first * SENDER_BYTES);
    Packet packets[WIDTH];
    pack(packets[0], fallback, flag);
    UNROLL
    for (u32 k = 1; k < WIDTH; ++k) packets[k] = packets[0];
    const auto is_wanted = [&](u32 k) { return wanted(first + k); };
    const auto slot_of = [&](u32 k) { return slots + k * SENDER_BYTES; };
    if (!await_packets(args.common.watchdog, packets, flag, is_wanted, slot_of, [&](u32 k) { return first + k; }))
      return false;
    use(packets);
    UNROLL
    for (u32 k = 0; k < WIDTH; ++k) {
      if (is_wanted(k)) recycle(Packet{}, slot_of(k));
    }
    return true;
  }

  const ExchangeArgs<RANKS>& args;
  u32 start, first_slot, flag;
  Payload first_own = {};
};

template <u32 RANKS>
DEVICE void packet_move(const ExchangeArgs<RANKS>& args) {
  const Exchange<Ll16, RANKS> exchange(args, false);
  exchange.for_each_payload(args.longest, [&](u32 at) {
    if (args.result && at < args.own_bytes) exchange.store_result(at, exchange.own(at));
    return exchange.gather(at, exchange.slot(at));
  });
}

// Every rank sends its whole input to every other.
template <class T, class Packet, u32 RANKS>
DEVICE void one_shot_allreduce(const ExchangeArgs<RANKS>& args) {
  const Exchange<Packet, RANKS> exchange(args, true);
  exchange.for_each_payload(args.longest, [&](u32 at) {
    return exchange.template reduce<T>(at, [&](auto result) { exchange.store_result(at, result); });
  });
}

// A second step, which gathers the reduced parts, makes it a two-shot allreduce.
template <class T, class Packet, u32 RANKS>
DEVICE void reduce_scatter(const ExchangeArgs<RANKS>& args) {
  const Exchange<Packet, RANKS> exchange(args, false);
  const auto second_slot = [&](u32 at) { return args.second_step + exchange.slot(at); };
  const bool reduced = exchange.for_each_payload(args.own_bytes ? args.own_bytes : 1, [&](u32 at) {
    return exchange.template reduce<T>(at, [&](auto result) {
      exchange.store_result(at, args.second_step ? exchange.multicast(second_slot(at), result) : result);
    });
  });
  if (!reduced || !args.second_step) return;
  exchange.for_each_payload(args.longest, [&](u32 at) { return exchange.gather(at, second_slot(at)); });
}
