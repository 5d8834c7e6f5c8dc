// NVIDIA, compute capability 7.0 and later. kernels/cpu/primitives.h says what each primitive promises.
#pragma once
#include "types.h"

#define DEVICE __attribute__((device, always_inline)) inline
#define KERNEL(name, Args) extern "C" __attribute__((global, launch_bounds(1024, 1))) void name(const Args args)
#define BLOCK_SHARED static __attribute__((shared))
constexpr Order AFTER_EARLIER_LAUNCHES = Order::Relaxed;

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
// Bulk data is read once, so it stays out of L1.
DEVICE Vec16 load16(Address from) {
  u32 a, b, c, d;
  asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "l"(from)
               : "memory");
  return Vec16{a, b, c, d};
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
DEVICE void load_flag_pair(Address from, u64& low, u64& high) {
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];" : "=l"(low), "=l"(high) : "l"(from) : "memory");
}
DEVICE void store_flag_pair(Address to, u64 low, u64 high) {
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(low), "l"(high) : "memory");
}

#if __CUDA_ARCH__ >= 900
DEVICE void allow_next_launch() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }
DEVICE void await_earlier_launches() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
#else
DEVICE void allow_next_launch() {}
DEVICE void await_earlier_launches() {}
#endif

DEVICE u64 local_atomic_add(Address word, u64 value) {
  u64 before;
  asm volatile("atom.relaxed.gpu.global.add.u64 %0, [%1], %2;" : "=l"(before) : "l"(word), "l"(value) : "memory");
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
