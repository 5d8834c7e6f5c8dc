// Every wait in every kernel goes through here, and so has a deadline.
#pragma once
#include "primitives.h"

// Words in pinned host memory, one set for each rank. Mirrored in src/rank/watch.rs.
enum StatusWord : u64 {
  // Set by the host, or by a wait that expired, and never cleared. Every slow wait then gives up.
  STATUS_ABORT = 0,
  // One more than the rank that the first wait to give up was waiting for.
  STATUS_AWAITED_RANK = 64,
  // Raised by the `mark` kernel, so that the host knows how far a stream has come.
  STATUS_MARK = 128,
  // Raised by the host to let a timed span begin.
  STATUS_GATE = 192,
};

struct Watch {
  Address status;
  u64 patience_ticks;
};

// A healthy wait ends before the first look at the clock and the abort word, which cost a trip over PCIe.
constexpr u32 POLLS_PER_LOOK = 1024;

DEVICE bool should_give_up(const Watch& watch, u32 peer, u32 looks, u64& began) {
  const u64 now = steady_ticks();
  if (looks == 0) began = now;
  if (now < began + watch.patience_ticks && !load_flag<Order::Relaxed>(watch.status + STATUS_ABORT)) {
    back_off(looks);
    return false;
  }
  if (!load_flag<Order::Relaxed>(watch.status + STATUS_AWAITED_RANK)) {
    store_flag<Order::Relaxed>(watch.status + STATUS_AWAITED_RANK, peer + 1);
  }
  store_flag<Order::Relaxed>(watch.status + STATUS_ABORT, 1);
  return true;
}

// False if `peer` did not make `ready` true in time.
template <class Ready>
DEVICE bool spin_until(const Watch& watch, u32 peer, Ready ready) {
  u64 began = 0;
  for (u32 looks = 0;; ++looks) {
    NO_UNROLL
    for (u32 polls = 0; polls < POLLS_PER_LOOK; ++polls) {
      if (__builtin_expect(ready(), 1)) return true;
    }
    if (should_give_up(watch, peer, looks, began)) return false;
  }
}

template <Order order>
DEVICE bool await_count(const Watch& watch, u32 peer, Address counter, u64 at_least) {
  return spin_until(watch, peer, [&] { return load_flag<order>(counter) >= at_least; });
}
