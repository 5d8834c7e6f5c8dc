// What the primitives ask of the stand-in. This header is all that kernels see of it.
#pragma once
#include "types.h"

namespace standin {

u32 thread_id();
u32 block_width();
bool block_barrier(bool votes, bool mine);

template <u32 BYTES>
void read(Address from, void* value);
template <u32 BYTES>
void write(Address to, const void* value);
u64 read_flag(Address from, Order order);
void write_flag(Address to, u64 value, Order order);
void require_alignment(Address at, u32 bytes);
u64 update(Address word, u64 operand, u64 (*combine)(u64, u64));
void fence();
void acquire();
void wait_for_previous_launch();

u64 steady_ticks();
u64 fine_ticks();
void back_off();

}  // namespace standin
