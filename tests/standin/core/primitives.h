// The kernels' primitives on a stand-in GPU. kernels/cpu/primitives.h says what each promises.
#pragma once
#include "device.h"
#include "runtime.h"

namespace cpu {
#include "../../../kernels/cpu/primitives.h"
}

using cpu::await_loads, cpu::computed_now, cpu::launch_dependents, cpu::prefetch_arguments;
using cpu::THREADS_GET_INTERRUPTED, cpu::block_count, cpu::block_id, cpu::float_to_half, cpu::half_to_float;
using standin::block_width, standin::fine_ticks, standin::steady_ticks, standin::thread_id;

// A block's threads take turns on one thread of the host.
#undef BLOCK_SHARED
#define BLOCK_SHARED static thread_local

constexpr Order WITHOUT_NEW_DATA = Order::Relaxed;
constexpr Order BEFORE_BULK_LOADS = Order::AcqRel;
using cpu::NARROWEST_BLOCK;

DEVICE void block_barrier() { standin::block_barrier(false, true); }
DEVICE bool block_all(bool mine) { return standin::block_barrier(true, mine); }
DEVICE void device_fence() { standin::fence(); }
DEVICE void wait_for_previous_launch() { standin::wait_for_previous_launch(); }

template <class T>
DEVICE T load(Address from) {
  T value;
  standin::read<sizeof value>(from, &value);
  return value;
}
template <class T>
DEVICE void store(Address to, T value) {
  standin::write<sizeof value>(to, &value);
}
DEVICE Vec16 load16(Address from) { return load<Vec16>(from); }
template <class Bits>
DEVICE Bits load_element(Address from) {
  return load<Bits>(from);
}
DEVICE void store16(Address to, Vec16 value) { store(to, value); }
// Reads both ends, which checks the range.
DEVICE void prefetch(Address from, u32 bytes) {
  load16(from);
  load16(from + bytes - 16);
}

template <Order order>
DEVICE u64 load_flag(Address from) {
  return standin::read_flag(from, order);
}
template <Order order>
DEVICE void store_flag(Address to, u64 value) {
  standin::write_flag(to, value, order);
}
template <Order order>
DEVICE void store_flag_low(Address to, u16 value) {
  standin::write_flag_low(to, value, order);
}
DEVICE u64 poll_flag(Address from) { return load_flag<Order::Relaxed>(from); }
DEVICE void acquire_after_polling() { standin::acquire(); }
DEVICE Vec16 load_flag_pair(Address from) {
  standin::require_alignment(from, 16);
  return Vec16(FlagPair{load_flag<Order::Relaxed>(from), load_flag<Order::Relaxed>(from + 8)});
}
DEVICE void store_flag_pair(Address to, Vec16 pair) {
  standin::require_alignment(to, 16);
  store_flag<Order::Relaxed>(to, FlagPair(pair)[0]);
  store_flag<Order::Relaxed>(to + 8, FlagPair(pair)[1]);
}

DEVICE u64 local_atomic_add(Address word, u64 value) {
  return standin::update(word, value, [](u64 a, u64 b) { return a + b; });
}
DEVICE u32 local_atomic_increment(Address word, u32 last) {
  return u32(standin::update(word, last, [](u64 a, u64 b) { return a < b ? a + 1 : 0; }));
}
DEVICE void local_atomic_max(Address word, u64 value) {
  standin::update(word, value, [](u64 a, u64 b) { return a > b ? a : b; });
}

DEVICE void back_off(u32) { standin::back_off(); }
