// A barrier between ranks, in two halves. Block b of each rank synchronises only with block b of its peers.
#pragma once
#include "wait.h"

// Each rank has a row of MAX_RANKS counters for each block, and rank r writes only column r. These are in row 0.
struct PeerCounters {
  // Our column of the peer's counters.
  Address signal;
  // The peer's column of ours.
  Address wait;
};

// Thread i serves peer i. Make it before the wait for the previous launch, so that the addresses are ready.
class RankBarrier {
 public:
  METHOD RankBarrier(const PeerCounters* peers, u32 count) : peers(peers), count(count) {
    const PeerCounters own = counters_of(thread_id() < count ? thread_id() : 0);
    first = {computed_now(own.signal), computed_now(thread_id() < count ? own.wait : 0)};
  }

  METHOD bool serves_a_peer() const { return first.wait != 0; }

  // Tells the peers that this block has reached `step`. After a block barrier, `Order::AcqRel` publishes all its
  // writes.
  template <Order order>
  METHOD void signal(u64 step) const {
    for_each_peer([&](PeerCounters peer) { store_flag<order>(peer.signal, step); });
  }

  // Changes only the lowest 16 bits of what the peers see, for which a block need not know its count.
  template <Order order>
  METHOD void signal_low(u16 bits) const {
    for_each_peer([&](PeerCounters peer) { store_flag_low<order>(peer.signal, bits); });
  }

  // Waits until this thread's peers have gone past `step`. False if one did not come. Before a block barrier,
  // `Order::AcqRel` shows the whole block what they published.
  template <Order order>
  METHOD bool wait_past(const Watchdog& watchdog, u64 step) const {
    bool came = true;
    for_each_peer([&](PeerCounters peer) {
      const u32 column = u32(peer.wait / 8 % MAX_RANKS);
      came = came && await_flags<order>(watchdog, column, [&](auto load) { return load(peer.wait) > step; });
    });
    return came;
  }

 private:
  METHOD PeerCounters counters_of(u32 index) const {
    const u64 row = 8ull * MAX_RANKS * block_id();
    return {peers[index].signal + row, peers[index].wait + row};
  }

  template <class Visit>
  METHOD void for_each_peer(Visit visit) const {
    if (serves_a_peer()) visit(first);
    if (NARROWEST_BLOCK >= MAX_RANKS) return;
    for (u32 index = thread_id() + block_width(); index < count; index += block_width()) visit(counters_of(index));
  }

  const PeerCounters* const peers;
  const u32 count;
  PeerCounters first;
};
