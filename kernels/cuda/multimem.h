// NVSwitch multicast, from Hopper on. kernels/cpu/multimem.h says what each primitive promises.
#pragma once
#include "element.h"

#if __CUDA_ARCH__ >= 900
#define HAS_MULTIMEM

DEVICE void alias_fence() { asm volatile("fence.proxy.alias;" ::: "memory"); }

// Only floating-point types have a vector form, and a store does not look at the bits.
DEVICE void multimem_store(Address to, Vec16 data) {
  asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(data[0]), "r"(data[1]),
               "r"(data[2]), "r"(data[3])
               : "memory");
}
DEVICE void multimem_store(Address to, u32 data) {
  asm volatile("multimem.st.relaxed.sys.global.b32 [%0], %1;" ::"l"(to), "r"(data) : "memory");
}
DEVICE void multimem_store_flag(Address to, u64 flag) {
  asm volatile("multimem.st.relaxed.sys.global.b64 [%0], %1;" ::"l"(to), "l"(flag) : "memory");
}

#define LOAD_REDUCE_WORD(T, REDUCE, operation, type)                                      \
  DEVICE void load_reduce(T, Reduction<Reduce::REDUCE>, Address from, u32& data) {        \
    asm volatile("multimem.ld_reduce.relaxed.sys.global." operation "." type " %0, [%1];" \
                 : "=r"(data)                                                             \
                 : "l"(from)                                                              \
                 : "memory");                                                             \
  }
#define LOAD_REDUCE(T, REDUCE, operation, type)                                                            \
  LOAD_REDUCE_WORD(T, REDUCE, operation, type)                                                             \
  DEVICE void load_reduce(T, Reduction<Reduce::REDUCE>, Address from, Vec16& data) {                       \
    u32 a, b, c, d;                                                                                        \
    asm volatile("multimem.ld_reduce.relaxed.sys.global." operation ".v4." type " {%0, %1, %2, %3}, [%4];" \
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d)                                                      \
                 : "l"(from)                                                                               \
                 : "memory");                                                                              \
    data = Vec16{a, b, c, d};                                                                              \
  }

namespace multimem {

template <Reduce>
struct Reduction {};

LOAD_REDUCE(F32, Sum, "add", "f32")
LOAD_REDUCE(F16, Sum, "add.acc::f32", "f16x2")
LOAD_REDUCE(F16, Min, "min", "f16x2")
LOAD_REDUCE(F16, Max, "max", "f16x2")
LOAD_REDUCE(Bf16, Sum, "add.acc::f32", "bf16x2")
LOAD_REDUCE(Bf16, Min, "min", "bf16x2")
LOAD_REDUCE(Bf16, Max, "max", "bf16x2")
LOAD_REDUCE_WORD(I32, Sum, "add", "s32")
LOAD_REDUCE_WORD(I32, Min, "min", "s32")
LOAD_REDUCE_WORD(I32, Max, "max", "s32")

template <Reduce reduce>
DEVICE void load_reduce(I32, Reduction<reduce> reduction, Address from, Vec16& data) {
  u32 words[4];
  UNROLL
  for (u32 i = 0; i < 4; ++i) load_reduce(I32{}, reduction, from + 4 * i, words[i]);
  join_words(data, words);
}

}  // namespace multimem

#undef LOAD_REDUCE
#undef LOAD_REDUCE_WORD

template <class T, class Data>
DEVICE Data multimem_load_reduce(Address from, Reduce reduce) {
  using namespace multimem;
  Data data;
  if constexpr (__is_same(T, F32)) {
    load_reduce(T{}, Reduction<Reduce::Sum>{}, from, data);
  } else if (reduce == Reduce::Sum) {
    load_reduce(T{}, Reduction<Reduce::Sum>{}, from, data);
  } else if (reduce == Reduce::Min) {
    load_reduce(T{}, Reduction<Reduce::Min>{}, from, data);
  } else {
    load_reduce(T{}, Reduction<Reduce::Max>{}, from, data);
  }
  return data;
}
#endif
