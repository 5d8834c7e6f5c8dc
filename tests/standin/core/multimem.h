// The multicast primitives on a stand-in GPU. kernels/cpu/multimem.h says what each promises.
#pragma once
#include <type_traits>

#include "element.h"

#define HAS_MULTIMEM

namespace standin {
constexpr u32 MOST_MULTICAST_GPUS = 32;
// Reads from each GPU into the next of `values`, and gives how many there are.
u32 read_multicast(Address from, void* values, u32 bytes, bool has_instruction);
// Applies the switch's faults to a value that passes through it.
void pass_switch(Address at, void* value, u32 bytes);
void write_multicast(Address to, void* value, u32 bytes);
void multimem_store_flag(Address to, u64 flag);
void alias_fence();
}  // namespace standin

using standin::alias_fence, standin::multimem_store_flag;

template <class Data>
DEVICE void multimem_store(Address to, Data data) {
  standin::write_multicast(to, &data, sizeof data);
}

// A switch promises no order, so the GPUs are taken backwards.
template <class T, class Data>
DEVICE Data multimem_load_reduce(Address from, Reduce reduce) {
  Data values[standin::MOST_MULTICAST_GPUS];
  u32 count = standin::read_multicast(from, values, sizeof(Data), reduce == Reduce::Sum || !std::is_same_v<T, F32>);
  Totals<T, sizeof(Data)> totals;
  begin(totals, values[--count]);
  while (count > 0) accumulate(totals, reduce, values[--count]);
  Data result = result_of<Data>(totals);
  standin::pass_switch(from, &result, sizeof result);
  return result;
}
