// What the primitives ask of the stand-in. This header is all that kernels see of it.
#pragma once
#include "types.h"

namespace standin {

// Neither changes while a thread runs its kernel.
[[gnu::const]] u32 thread_id();
[[gnu::const]] u32 block_width();
bool block_barrier(bool votes, bool mine);

// Device memory is stored XORed with this, so that untouched (zero) pages read as garbage without being filled.
constexpr u64 XOR_MASK = 0x5a5a5a5a5a5a5a5a;

// Copies and XORs as many whole `Word`s as fit between the offsets `at` and `bytes`. Returns the offset reached.
template <class Word>
inline u64 copy_xor_words(void* to, const void* from, u64 at, u64 bytes, Word xor_mask) {
  for (Word word; at + sizeof word <= bytes; at += sizeof word) {
    __builtin_memcpy(&word, static_cast<const char*>(from) + at, sizeof word);
    word ^= xor_mask;
    __builtin_memcpy(static_cast<char*>(to) + at, &word, sizeof word);
  }
  return at;
}

// Copies bytes and XORs them with a mask, which converts between a region's stored form and the real values.
inline void copy_xor(void* to, const void* from, u64 bytes, u64 xor_mask) {
  typedef u64 Pair __attribute__((vector_size(16)));
  u64 at = copy_xor_words(to, from, 0, bytes, Pair{xor_mask, xor_mask});
  at = copy_xor_words(to, from, at, bytes, xor_mask);
  at = copy_xor_words(to, from, at, bytes, u32(xor_mask));
  copy_xor_words(to, from, at, bytes, char(xor_mask));
}

// A fast path: the local allocation that the running thread last read, or wrote. An aligned access inside it needs no
// other check.
struct Window {
  Address base;
  u64 bytes;
  char* data;
  // Not yet counted by the block's clock.
  u64 bytes_used;

  char* find(Address at, u32 length) {
    if (at - base >= bytes || at & (length - 1)) return nullptr;
    bytes_used += length;
    return data + (at - base);
  }
};
extern __thread Window read_window, write_window;
void close_windows();

void read_checked(Address from, void* value, u32 bytes);
void write_checked(Address to, const void* value, u32 bytes);

template <u32 BYTES>
inline void read(Address from, void* value) {
  const char* local = read_window.find(from, BYTES);
  local ? copy_xor(value, local, BYTES, XOR_MASK) : read_checked(from, value, BYTES);
}
template <u32 BYTES>
inline void write(Address to, const void* value) {
  char* local = write_window.find(to, BYTES);
  local ? copy_xor(local, value, BYTES, XOR_MASK) : write_checked(to, value, BYTES);
}

u64 read_flag(Address from, Order order);
void write_flag(Address to, u64 value, Order order);
void write_flag_low(Address to, u16 value, Order order);
void require_alignment(Address at, u32 bytes);
u64 update(Address word, u64 operand, u64 (*combine)(u64, u64));
void fence();
void acquire();
void wait_for_previous_launch();

// Simulated time, except for the kernels' watchdog (`should_give_up`), whose timeouts must pass in real time.
u64 steady_ticks(const char* caller = __builtin_FUNCTION());
u64 fine_ticks();
void back_off();

}  // namespace standin
