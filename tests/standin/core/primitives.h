// The kernels' primitives on a stand-in GPU. kernels/cpu/primitives.h says what each promises.
#pragma once
#include "device.h"
#include "runtime.h"

namespace cpu {
#include "../../../kernels/cpu/primitives.h"
}

using cpu::allow_next_launch;
using cpu::THREADS_GET_INTERRUPTED, cpu::block_count, cpu::block_id, cpu::float_to_half, cpu::half_to_float;
using standin::block_width, standin::fine_ticks, standin::steady_ticks, standin::thread_id;

// A block's threads take turns on one thread of the host.
#undef BLOCK_SHARED
#define BLOCK_SHARED static thread_local

constexpr Order AFTER_EARLIER_LAUNCHES = Order::Relaxed;

DEVICE void block_barrier() { standin::block_barrier(false, true); }
DEVICE bool block_all(bool mine) { return standin::block_barrier(true, mine); }
DEVICE void device_fence() { standin::fence(); }
DEVICE void await_earlier_launches() { standin::wait_for_previous_launch(); }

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
DEVICE void store16(Address to, Vec16 value) { store(to, value); }

template <Order order>
DEVICE u64 load_flag(Address from) {
  return standin::read_flag(from, order);
}
template <Order order>
DEVICE void store_flag(Address to, u64 value) {
  standin::write_flag(to, value, order);
}
DEVICE void load_flag_pair(Address from, u64& low, u64& high) {
  standin::require_alignment(from, 16);
  low = standin::read_flag(from, Order::Relaxed);
  high = standin::read_flag(from + 8, Order::Relaxed);
}
DEVICE void store_flag_pair(Address to, u64 low, u64 high) {
  standin::require_alignment(to, 16);
  standin::write_flag(to, low, Order::Relaxed);
  standin::write_flag(to + 8, high, Order::Relaxed);
}

DEVICE u64 local_atomic_add(Address word, u64 value) {
  return standin::update(word, value, [](u64 a, u64 b) { return a + b; });
}
DEVICE void local_atomic_max(Address word, u64 value) {
  standin::update(word, value, [](u64 a, u64 b) { return a > b ? a : b; });
}

DEVICE void back_off(u32) { standin::back_off(); }
