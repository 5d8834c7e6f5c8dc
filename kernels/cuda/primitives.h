// NVIDIA, compute capability 7.0 and later. kernels/cpu/primitives.h says what each primitive promises.
#pragma once
#include "types.h"

#define DEVICE __attribute__((device, always_inline)) inline
#define METHOD DEVICE
#define KERNEL(name, Args) extern "C" __attribute__((global, launch_bounds(1024, 1))) void name(const Args args)
#define BLOCK_SHARED static __attribute__((shared))
constexpr Order WITHOUT_NEW_DATA = Order::Relaxed;
constexpr Order BEFORE_BULK_LOADS = Order::Relaxed;
constexpr u32 NARROWEST_BLOCK = 32;

DEVICE u32 thread_id() { return __nvvm_read_ptx_sreg_tid_x(); }
DEVICE u32 block_width() { return __nvvm_read_ptx_sreg_ntid_x(); }
DEVICE u32 block_id() { return __nvvm_read_ptx_sreg_ctaid_x(); }
DEVICE u32 block_count() { return __nvvm_read_ptx_sreg_nctaid_x(); }

DEVICE void block_barrier() { asm volatile("barrier.sync 0;" ::: "memory"); }
DEVICE bool block_all(bool mine) {
  u32 all;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.and.pred p, 0, p; selp.u32 %0, 1, 0, p; }"
               : "=r"(all)
               : "r"(u32(mine))
               : "memory");
  return all;
}

DEVICE void device_fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

template <class T>
DEVICE T load(Address from) {
  return *(const __attribute__((address_space(1))) T*)from;
}
template <class T>
DEVICE void store(Address to, T value) {
  *(__attribute__((address_space(1))) T*)to = value;
}
// Bulk data bypasses L1, which a peer's writes leave stale.
DEVICE Vec16 load16(Address from) {
  u32 a, b, c, d;
  asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "l"(from)
               : "memory");
  return Vec16{a, b, c, d};
}
template <class Bits>
DEVICE Bits load_element(Address from) {
  u32 bits;
  if (sizeof(Bits) == 2) {
    asm volatile("ld.global.cg.u16 %0, [%1];" : "=r"(bits) : "l"(from) : "memory");
  } else {
    asm volatile("ld.global.cg.u32 %0, [%1];" : "=r"(bits) : "l"(from) : "memory");
  }
  return Bits(bits);
}
DEVICE void store16(Address to, Vec16 value) { store(to, value); }

template <Order order>
DEVICE u64 load_flag(Address from) {
  u64 value;
  if (order == Order::AcqRel) {
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(from) : "memory");
  } else {
    asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(from) : "memory");
  }
  return value;
}
template <Order order>
DEVICE void store_flag(Address to, u64 value) {
  if (order == Order::AcqRel) {
    asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(to), "l"(value) : "memory");
  } else {
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(to), "l"(value) : "memory");
  }
}
template <Order order>
DEVICE void store_flag_low(Address to, u16 value) {
  static_assert(order == Order::Relaxed);
  asm volatile("st.relaxed.sys.global.u16 [%0], %1;" ::"l"(to), "h"(value) : "memory");
}
// An acquiring load only empties L1, which is much cheaper than a fence afterwards.
DEVICE u64 poll_flag(Address from) { return load_flag<Order::AcqRel>(from); }
DEVICE void acquire_after_polling() {}
// As two elements of 8 bytes, since only an element is sure to arrive whole.
DEVICE Vec16 load_flag_pair(Address from) {
  u32 a, b, c, d;
  asm volatile(
      "{ .reg .b64 low, high;\n"
      "ld.relaxed.sys.global.v2.u64 {low, high}, [%4];\n"
      "mov.b64 {%0, %1}, low; mov.b64 {%2, %3}, high; }"
      : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
      : "l"(from)
      : "memory");
  return Vec16{a, b, c, d};
}
DEVICE void store_flag_pair(Address to, Vec16 pair) {
  const u64 low = u64(pair[1]) << 32 | pair[0], high = u64(pair[3]) << 32 | pair[2];
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(low), "l"(high) : "memory");
}

DEVICE u32 computed_now(u32 value) {
  asm volatile("" : "+r"(value));
  return value;
}
DEVICE Vec16 computed_now(Vec16 value) {
  return Vec16{computed_now(value[0]), computed_now(value[1]), computed_now(value[2]), computed_now(value[3])};
}
DEVICE u64 computed_now(u64 value) {
  asm volatile("" : "+l"(value));
  return value;
}
// A harmless use of the value, which ptxas can neither drop nor move.
DEVICE void await_loads(u32 value) {
  asm volatile("{ .reg .pred p; setp.eq.u32 p, %0, 0x9e3779b9; @p nanosleep.u32 0; }" ::"r"(value));
}

#if __CUDA_ARCH__ >= 900
DEVICE void launch_dependents() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }
DEVICE void wait_for_previous_launch() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
// Reads a word of each cache line.
template <class Args>
DEVICE void prefetch_arguments(const Args& args) {
  u32 mixed = 0;
  UNROLL
  for (u32 at = 0; at < sizeof args / 4; at += 16) mixed ^= reinterpret_cast<const u32*>(&args)[at];
  mixed ^= reinterpret_cast<const u32*>(&args)[sizeof args / 4 - 1];
  await_loads(mixed);
}
DEVICE void prefetch(Address from, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}
// Each rounds two floats in one instruction.
#define HAS_PAIRED_ROUNDING
DEVICE u32 pack_f16(float low, float high) {
  u32 word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}
DEVICE u32 pack_bf16(float low, float high) {
  u32 word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}
#else
DEVICE void launch_dependents() {}
DEVICE void wait_for_previous_launch() {}
template <class Args>
DEVICE void prefetch_arguments(const Args&) {}
DEVICE void prefetch(Address, u32) {}
#endif

DEVICE u64 local_atomic_add(Address word, u64 value) {
  u64 before;
  asm volatile("atom.relaxed.gpu.global.add.u64 %0, [%1], %2;" : "=l"(before) : "l"(word), "l"(value) : "memory");
  return before;
}
DEVICE u32 local_atomic_increment(Address word, u32 last) {
  u32 before;
  asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(word), "r"(last) : "memory");
  return before;
}
DEVICE void local_atomic_max(Address word, u64 value) {
  asm volatile("red.relaxed.gpu.global.max.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

DEVICE u64 steady_ticks() {
  u64 ticks;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ticks)::"memory");
  return ticks;
}
DEVICE u64 fine_ticks() {
  u64 ticks;
  asm volatile("mov.u64 %0, %%clock64;" : "=l"(ticks)::"memory");
  return ticks;
}
constexpr bool THREADS_GET_INTERRUPTED = false;
DEVICE void back_off(u32) {}

DEVICE float half_to_float(u16 half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}
DEVICE u16 float_to_half(float value) {
  u16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}
