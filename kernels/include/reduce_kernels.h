// Each element type is a module of its own, so that a driver compiles only the one in use.
#pragma once
#include "direct.h"
#include "exchange.h"

#define REDUCE_KERNELS(suffix, T)                                          \
  KERNEL(packet_reduce_##suffix, ExchangeArgs) { packet_reduce<T>(args); } \
  KERNEL(staged_reduce_##suffix, StagedArgs) { staged_reduce<T>(args); }   \
  KERNEL(direct_reduce_##suffix, DirectArgs) { direct_reduce<T>(args); }
