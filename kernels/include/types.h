// Kernels use no system header, so that plain clang builds them without a vendor's toolkit.
#pragma once

using u16 = unsigned short;
using u32 = unsigned;
using i32 = int;
using u64 = unsigned long long;

// Memory is reached only through the target's primitives, so no compiler sees a pointer to assume things about.
using Address = u64;

typedef u32 Vec16 __attribute__((vector_size(16), may_alias));
// The same 16 bytes as two flags.
typedef u64 FlagPair __attribute__((vector_size(16)));

// Before a loop. Unrolled, a GPU kernel takes more registers and longer to start.
#ifdef __clang__
#define NO_UNROLL _Pragma("unroll 1")
#else
#define NO_UNROLL
#endif
// Before a loop over an array that must stay in registers.
#ifdef __clang__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL _Pragma("GCC unroll 8")
#endif

constexpr u32 MAX_RANKS = 16;

enum class Order { Relaxed, AcqRel };
