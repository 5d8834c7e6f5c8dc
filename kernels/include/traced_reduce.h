// The traced forms of reduce_kernels.h. They are built for sums of f32 alone, to keep the binary small.
#pragma once
#include "traced.h"

namespace traced {
#include "direct.h"
#include "exchange.h"
}  // namespace traced

#define TRACED_PACKET_KERNELS(name, Packet, RANKS)                                                      \
  TRACED_KERNEL(name##_reduce_f32_##RANKS, ExchangeArgs<RANKS>, one_shot_allreduce<F32, Packet, RANKS>) \
  TRACED_KERNEL(name##_scatter_reduce_f32_##RANKS, ExchangeArgs<RANKS>, reduce_scatter<F32, Packet, RANKS>)

#define TRACED_REDUCE_KERNELS(RANKS)                                                        \
  namespace traced {                                                                        \
  TRACED_PACKET_KERNELS(packet, Ll16, RANKS)                                                \
  TRACED_PACKET_KERNELS(sentinel, Sentinel, RANKS)                                          \
  TRACED_KERNEL(direct_sum_f32_##RANKS, DirectArgs<RANKS>, direct_reduce<F32, true, RANKS>) \
  TRACED_KERNEL(pull_sum_f32_##RANKS, DirectArgs<RANKS>, pull_once<F32, true, RANKS>)       \
  }
