// AMD, wave sizes 32 and 64. kernels/cpu/primitives.h says what each primitive promises.
#pragma once
#include "types.h"

#define DEVICE __attribute__((device, always_inline)) inline
#define METHOD DEVICE
// On gfx906 a block of 1,024 threads would leave each too few registers. Mirrored in src/backend/hip.rs.
#ifdef __gfx906__
#define WIDEST_BLOCK 512
#else
#define WIDEST_BLOCK 1024
#endif
#define KERNEL(name, Args) \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, WIDEST_BLOCK))) void name(const Args args)
#define GLOBAL __attribute__((address_space(1)))
#define BLOCK_SHARED static __attribute__((shared))
constexpr Order WITHOUT_NEW_DATA = Order::Relaxed;
constexpr Order BEFORE_BULK_LOADS = Order::AcqRel;
constexpr u32 NARROWEST_BLOCK = 32;

DEVICE u32 thread_id() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE u32 block_width() { return __builtin_amdgcn_workgroup_size_x(); }
DEVICE u32 block_id() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE u32 block_count() { return __builtin_amdgcn_grid_size_x() / block_width(); }

// As assembly, because clang drops the wait after buffer_wbl2 when it sees no store pending (LLVM issue 178316).
DEVICE void wait_for_stores() {
#if defined(__GFX12__)
  asm volatile("s_wait_storecnt 0x0" ::: "memory");
#elif defined(__GFX10__) || defined(__GFX11__)
  asm volatile("s_waitcnt_vscnt null, 0x0" ::: "memory");
#else
  asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
#endif
}

DEVICE void block_barrier() {
  // The thread that releases afterwards waits only for its own wave's stores.
  wait_for_stores();
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
DEVICE bool block_all(bool mine) {
  BLOCK_SHARED u32 all;
  if (thread_id() == 0) all = 1;
  block_barrier();
  if (!mine) all = 0;
  block_barrier();
  const bool result = all;
  block_barrier();
  return result;
}

DEVICE void device_fence() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
  wait_for_stores();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
}

template <class T>
DEVICE T load(Address from) {
  return *(const GLOBAL T*)from;
}
template <class T>
DEVICE void store(Address to, T value) {
  *(GLOBAL T*)to = value;
}
DEVICE Vec16 load16(Address from) { return load<Vec16>(from); }
template <class Bits>
DEVICE Bits load_element(Address from) {
  return load<Bits>(from);
}
DEVICE void store16(Address to, Vec16 value) { store(to, value); }

template <Order order>
DEVICE u64 load_flag(Address from) {
  constexpr int ordering = order == Order::AcqRel ? __ATOMIC_ACQUIRE : __ATOMIC_RELAXED;
  return __hip_atomic_load((GLOBAL u64*)from, ordering, __HIP_MEMORY_SCOPE_SYSTEM);
}
template <Order order, class Bits>
DEVICE void store_at_system_scope(Address to, Bits value) {
  if (order == Order::AcqRel) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
    wait_for_stores();
  }
  __hip_atomic_store((GLOBAL Bits*)to, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}
template <Order order>
DEVICE void store_flag(Address to, u64 value) {
  store_at_system_scope<order>(to, value);
}
template <Order order>
DEVICE void store_flag_low(Address to, u16 value) {
  store_at_system_scope<order>(to, value);
}
// An acquire invalidates caches that other blocks are using, so it is done only once.
DEVICE u64 poll_flag(Address from) { return load_flag<Order::Relaxed>(from); }
DEVICE void acquire_after_polling() { __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, ""); }
DEVICE Vec16 load_flag_pair(Address from) {
  const u64 low = load_flag<Order::Relaxed>(from), high = load_flag<Order::Relaxed>(from + 8);
  return Vec16{u32(low), u32(low >> 32), u32(high), u32(high >> 32)};
}
// As assembly, because there is no 16-byte atomic store, and PCIe cannot merge two strided 8-byte ones. On gfx9 the
// registers of so wide a store must not be written for two more cycles.
DEVICE void store_flag_pair(Address to, Vec16 pair) {
#if defined(__GFX12__)
  asm volatile("global_store_b128 %0, %1, off scope:SCOPE_SYS" ::"v"(to), "v"(pair) : "memory");
#elif defined(__GFX11__)
  asm volatile("global_store_b128 %0, %1, off" ::"v"(to), "v"(pair) : "memory");
#elif defined(__gfx942__) || defined(__gfx950__)
  asm volatile("global_store_dwordx4 %0, %1, off sc0 sc1\ns_nop 1" ::"v"(to), "v"(pair) : "memory");
#else
  asm volatile("global_store_dwordx4 %0, %1, off\ns_nop 1" ::"v"(to), "v"(pair) : "memory");
#endif
}

DEVICE void launch_dependents() {}
DEVICE void wait_for_previous_launch() {}
template <class Args>
DEVICE void prefetch_arguments(const Args&) {}
template <class T>
DEVICE T computed_now(T value) {
  return value;
}
DEVICE void await_loads(u32) {}
DEVICE void prefetch(Address, u32) {}

DEVICE u64 local_atomic_add(Address word, u64 value) {
  return __hip_atomic_fetch_add((GLOBAL u64*)word, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
DEVICE u32 local_atomic_increment(Address word, u32 last) {
  return __builtin_amdgcn_atomic_inc32((u32*)(GLOBAL u32*)word, last, __ATOMIC_RELAXED, "agent");
}
DEVICE void local_atomic_max(Address word, u64 value) {
  __hip_atomic_fetch_max((GLOBAL u64*)word, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

DEVICE u64 steady_ticks() { return __builtin_readsteadycounter(); }
// RDNA's cycle counter is only 20 bits wide, so every architecture stamps with the steady one.
DEVICE u64 fine_ticks() { return steady_ticks(); }
constexpr bool THREADS_GET_INTERRUPTED = false;
DEVICE void back_off(u32) {}

DEVICE float half_to_float(u16 half) { return __builtin_bit_cast(_Float16, half); }
DEVICE u16 float_to_half(float value) { return __builtin_bit_cast(u16, _Float16(value)); }
