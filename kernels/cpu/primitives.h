// The host processor, where a block is one thread. The comments here hold for every target.
#pragma once
#include "runtime.h"
#include "types.h"

#define DEVICE static inline
// The same for a member function.
#define METHOD inline
// Defines an entry point whose body sees its one argument block as `args`.
#define KERNEL(name, Args)                                                                                \
  static void name(const Args& args);                                                                     \
  static const KernelEntry name##_entry(#name, sizeof(Args),                                              \
                                        [](const void* args) { name(*static_cast<const Args*>(args)); }); \
  static void name(const Args& args)

// Declares a variable that a block's threads have in common.
#define BLOCK_SHARED
// The order for a flag that publishes nothing written in this launch, such as "my input is ready" or "I have read
// yours". A GPU needs no fence for that.
constexpr Order WITHOUT_NEW_DATA = Order::AcqRel;
// The order in which to wait for such a flag. NVIDIA's GPUs need no acquire for `load16` and `load_element`.
constexpr Order BEFORE_BULK_LOADS = Order::AcqRel;
// The host launches no collective with fewer threads in a block.
constexpr u32 NARROWEST_BLOCK = 1;

DEVICE u32 thread_id() { return 0; }
DEVICE u32 block_width() { return 1; }
DEVICE u32 block_id() { return running_block.id; }
DEVICE u32 block_count() { return running_block.count; }

// Every thread of the block waits here, and afterwards sees what the others wrote.
DEVICE void block_barrier() {}
// A block barrier that tells whether every thread passed true.
DEVICE bool block_all(bool mine) { return mine; }

// Releases and acquires among the blocks of one device.
DEVICE void device_fence() { __atomic_thread_fence(__ATOMIC_ACQ_REL); }

// Programmatic dependent launch: the next kernel may start once every block of this one has called this or exited.
DEVICE void launch_dependents() {}
// Each thread of such a kernel calls this before it touches memory. All that the previous kernel did is then visible.
DEVICE void wait_for_previous_launch() { __atomic_thread_fence(__ATOMIC_ACQ_REL); }
// A hint to bring the argument block into its cache, while there is nothing else to do.
template <class Args>
DEVICE void prefetch_arguments(const Args&) {}
// A hint to compute the value here, and not where it is first used: after a wait, every instruction counts.
template <class T>
DEVICE T computed_now(T value) {
  return value;
}
// Waits for the loads that `value` was computed from. Needed only before a flag of order WITHOUT_NEW_DATA.
DEVICE void await_loads(u32) {}
// A hint to bring local memory into the last-level cache. The address and the length are multiples of 16.
DEVICE void prefetch(Address, u32) {}

// Plain, naturally aligned accesses. What a peer wrote may be loaded only after an acquire.
template <class T>
DEVICE T load(Address from) {
  T value;
  __builtin_memcpy(&value, reinterpret_cast<const void*>(from), sizeof value);
  return value;
}
template <class T>
DEVICE void store(Address to, T value) {
  __builtin_memcpy(reinterpret_cast<void*>(to), &value, sizeof value);
}
DEVICE Vec16 load16(Address from) { return *reinterpret_cast<const Vec16*>(from); }
template <class Bits>
DEVICE Bits load_element(Address from) {
  return load<Bits>(from);
}
DEVICE void store16(Address to, Vec16 value) { *reinterpret_cast<Vec16*>(to) = value; }

// Eight bytes that arrive whole, at system scope.
template <Order order>
DEVICE u64 load_flag(Address from) {
  return __atomic_load_n(reinterpret_cast<u64*>(from), order == Order::AcqRel ? __ATOMIC_ACQUIRE : __ATOMIC_RELAXED);
}
template <Order order>
DEVICE void store_flag(Address to, u64 value) {
  __atomic_store_n(reinterpret_cast<u64*>(to), value, order == Order::AcqRel ? __ATOMIC_RELEASE : __ATOMIC_RELAXED);
}
// Replaces only the lowest 16 bits of a flag.
template <Order order>
DEVICE void store_flag_low(Address to, u16 value) {
  __atomic_store_n(reinterpret_cast<u16*>(to), value, order == Order::AcqRel ? __ATOMIC_RELEASE : __ATOMIC_RELAXED);
}
// Polls of a flag, followed by one `acquire_after_polling`, acquire at system scope. Each target puts the cost where it
// is least.
DEVICE u64 poll_flag(Address from) { return load_flag<Order::Relaxed>(from); }
DEVICE void acquire_after_polling() { __atomic_thread_fence(__ATOMIC_ACQUIRE); }
// Two relaxed flags on a 16-byte boundary. Either may arrive before the other.
DEVICE Vec16 load_flag_pair(Address from) {
  return Vec16(FlagPair{load_flag<Order::Relaxed>(from), load_flag<Order::Relaxed>(from + 8)});
}
DEVICE void store_flag_pair(Address to, Vec16 pair) {
  store_flag<Order::Relaxed>(to, FlagPair(pair)[0]);
  store_flag<Order::Relaxed>(to + 8, FlagPair(pair)[1]);
}

// Only for a device's private memory: a PCIe peer may have no atomics.
DEVICE u64 local_atomic_add(Address word, u64 value) {
  return __atomic_fetch_add(reinterpret_cast<u64*>(word), value, __ATOMIC_RELAXED);
}
// Counts a 32-bit word up to `last` and then from 0 again, and gives what it held.
DEVICE u32 local_atomic_increment(Address word, u32 last) {
  u32* target = reinterpret_cast<u32*>(word);
  u32 seen = __atomic_load_n(target, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(target, &seen, seen < last ? seen + 1 : 0, true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED)) {
  }
  return seen;
}
DEVICE void local_atomic_max(Address word, u64 value) {
  u64* target = reinterpret_cast<u64*>(word);
  u64 seen = __atomic_load_n(target, __ATOMIC_RELAXED);
  while (seen < value && !__atomic_compare_exchange_n(target, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

// One clock for the whole device, at a constant rate that the host calibrates. It may step coarsely.
DEVICE u64 steady_ticks() {
#if defined(__aarch64__)
  u64 ticks;
  asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks)::"memory");
  return ticks;
#else
  // Without the fence it may be read before the poll that precedes it.
  __builtin_ia32_lfence();
  return __builtin_ia32_rdtsc();
#endif
}
// The finest clock there is. Its rate may vary, and stamps compare only within one thread of one launch.
DEVICE u64 fine_ticks() { return steady_ticks(); }
// Whether an operating system stops a running thread now and then.
constexpr bool THREADS_GET_INTERRUPTED = true;
// Called now and then by a long wait; `checks` counts the calls.
DEVICE void back_off(u32 checks) { share_core(checks); }

// Finite values and NaN, rounding to nearest even. Not every C++ compiler has _Float16.
DEVICE float half_to_float(u16 half) {
  const u32 magnitude = half & 0x7fff;
  const float value = magnitude >= 0x7c00 ? __builtin_nanf("") : __builtin_bit_cast(float, magnitude << 13) * 0x1p112f;
  return half & 0x8000 ? -value : value;
}
DEVICE u16 float_to_half(float value) {
  const u32 sign = __builtin_bit_cast(u32, value) >> 16 & 0x8000;
  const u32 scaled = __builtin_bit_cast(u32, __builtin_fabsf(value) * 0x1p-112f);
  const u32 rounded = (scaled + 0xfff + (scaled >> 13 & 1)) >> 13;
  return u16(sign | (rounded < 0x7c00 ? rounded : 0x7e00));
}
