// Every wait in every kernel goes through here, and so has a deadline.
#pragma once
#include "primitives.h"

// Words in pinned host memory, one set for each rank. Mirrored in src/rank/wait.rs.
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

// What bounds a wait: the status words, and the timeout in ticks of the steady clock.
struct Watchdog {
  Address status;
  u64 timeout_ticks;
};

// A healthy wait ends before the first check of the clock and the abort word, which cost a trip over PCIe.
constexpr u32 POLLS_PER_CHECK = 1024;

DEVICE bool should_give_up(const Watchdog& watchdog, u32 peer, u32 checks, u64& began) {
  const u64 now = steady_ticks();
  if (checks == 0) began = now;
  if (now < began + watchdog.timeout_ticks && !load_flag<Order::Relaxed>(watchdog.status + STATUS_ABORT)) {
    back_off(checks);
    return false;
  }
  if (!load_flag<Order::Relaxed>(watchdog.status + STATUS_AWAITED_RANK)) {
    store_flag<Order::Relaxed>(watchdog.status + STATUS_AWAITED_RANK, peer + 1);
  }
  store_flag<Order::Relaxed>(watchdog.status + STATUS_ABORT, 1);
  return true;
}

// False if `peer` did not make `ready()` true in time.
template <class Ready>
DEVICE bool spin_until(const Watchdog& watchdog, u32 peer, Ready ready) {
  u64 began = 0;
  for (u32 checks = 0;; ++checks) {
    NO_UNROLL
    for (u32 polls = 0; polls < POLLS_PER_CHECK; ++polls) {
      if (__builtin_expect(ready(), 1)) return true;
    }
    if (should_give_up(watchdog, peer, checks, began)) return false;
  }
}

// A wait for several peers. `poll()` loads from all of them, `ready()` judges what it loaded, and `late_peer()` names
// one to blame. The branch between the first two keeps the compiler from judging one load before it has issued the
// next.
template <class Poll, class Ready, class LatePeer>
DEVICE bool spin_until_all(const Watchdog& watchdog, Poll poll, Ready ready, LatePeer late_peer) {
  u64 began = 0;
  NO_UNROLL
  for (u32 polls = 1, checks = 0;; ++polls) {
    poll();
    if (__builtin_expect(polls % POLLS_PER_CHECK == 0, 0)) {
      if (!ready() && should_give_up(watchdog, late_peer(), checks++, began)) return false;
    }
    if (__builtin_expect(ready(), 1)) return true;
  }
}

// `spin_until` for a condition on flags, which `ready(load)` reads through `load(address)`. Acquires if `order` says
// so.
template <Order order, class Ready>
DEVICE bool await_flags(const Watchdog& watchdog, u32 peer, Ready ready) {
  const auto load = [](Address flag) { return order == Order::AcqRel ? poll_flag(flag) : load_flag<order>(flag); };
  const bool in_time = spin_until(watchdog, peer, [&] { return ready(load); });
  if (order == Order::AcqRel) acquire_after_polling();
  return in_time;
}

template <Order order>
DEVICE bool await_count(const Watchdog& watchdog, u32 peer, Address counter, u64 at_least) {
  return await_flags<order>(watchdog, peer, [&](auto load) { return load(counter) >= at_least; });
}
