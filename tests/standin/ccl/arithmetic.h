// Reducing elements as the library does. It shares nothing with the kernels' arithmetic, which it is there to check.
#pragma once
#include "communicator.h"

namespace standin::ccl {

enum Type : u32 { INT8, UINT8, INT32, UINT32, INT64, UINT64, FLOAT16, FLOAT32, FLOAT64, BFLOAT16, E4M3, E5M2, TYPES };
enum Reduction : u32 { SUM, PROD, MAX, MIN, AVG, PREMULTIPLIED };

inline u64 width_of(u32 type) {
  constexpr u64 WIDTHS[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return WIDTHS[type];
}

// Multiplies every element by the one whose bits these are.
void multiply(Bytes& data, u32 type, u64 scalar);

// Reduces the ranks' data into the first, and rounds after every step. An average of floating-point numbers scales each
// input, or with `scales_last` the sum, as NCCL's symmetric kernels do.
void reduce_all(std::vector<Bytes>& ranks, u32 type, u32 reduce, bool scales_last);

}  // namespace standin::ccl
