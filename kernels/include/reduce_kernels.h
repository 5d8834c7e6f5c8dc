// Each element type and rank count is a module of its own, so that a driver compiles only the one in use.
#pragma once
#include "direct.h"
#include "exchange.h"

#define PACKET_KERNELS(name, Packet, suffix, T, RANKS)                                                          \
  KERNEL(name##_reduce_##suffix##_##RANKS, ExchangeArgs<RANKS>) { one_shot_allreduce<T, Packet, RANKS>(args); } \
  KERNEL(name##_scatter_reduce_##suffix##_##RANKS, ExchangeArgs<RANKS>) { reduce_scatter<T, Packet, RANKS>(args); }

#define DIRECT_KERNELS(name, SUMS, suffix, T, RANKS)                                                     \
  KERNEL(direct_##name##_##suffix##_##RANKS, DirectArgs<RANKS>) { direct_reduce<T, SUMS, RANKS>(args); } \
  KERNEL(pull_##name##_##suffix##_##RANKS, DirectArgs<RANKS>) { pull_once<T, SUMS, RANKS>(args); }

#define REDUCE_KERNELS(suffix, T, RANKS)         \
  PACKET_KERNELS(packet, Ll16, suffix, T, RANKS) \
  DIRECT_KERNELS(sum, true, suffix, T, RANKS)    \
  DIRECT_KERNELS(min_max, false, suffix, T, RANKS)

#define FLOAT_REDUCE_KERNELS(suffix, T, RANKS) \
  REDUCE_KERNELS(suffix, T, RANKS)             \
  PACKET_KERNELS(sentinel, Sentinel, suffix, T, RANKS)
