// What the primitives ask of the stand-in. This header is all that kernels see of it.
#pragma once
#include "types.h"

namespace standin {

// Neither changes while a thread runs its kernel.
[[gnu::const]] u32 thread_id();
[[gnu::const]] u32 block_width();
bool block_barrier(bool votes, bool mine);

// Device memory is stored XORed with this, so that untouched pages read as rubbish at no cost.
constexpr u64 VEIL = 0x5a5a5a5a5a5a5a5a;

// Veils as many whole `Word`s as lie between `at` and `bytes`, and gives where that ended.
template <class Word>
inline u64 copy_veiled_as(void* to, const void* from, u64 at, u64 bytes, Word veil) {
  for (Word word; at + sizeof word <= bytes; at += sizeof word) {
    __builtin_memcpy(&word, static_cast<const char*>(from) + at, sizeof word);
    word ^= veil;
    __builtin_memcpy(static_cast<char*>(to) + at, &word, sizeof word);
  }
  return at;
}

// Moves bytes between the host and a region, whose veil they lose or gain.
inline void copy_veiled(void* to, const void* from, u64 bytes, u64 veil) {
  typedef u64 Pair __attribute__((vector_size(16)));
  u64 at = copy_veiled_as(to, from, 0, bytes, Pair{veil, veil});
  at = copy_veiled_as(to, from, at, bytes, veil);
  at = copy_veiled_as(to, from, at, bytes, u32(veil));
  copy_veiled_as(to, from, at, bytes, char(veil));
}

// The local allocation that the running thread last read, or wrote. An aligned access inside it needs no other check.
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
  local ? copy_veiled(value, local, BYTES, VEIL) : read_checked(from, value, BYTES);
}
template <u32 BYTES>
inline void write(Address to, const void* value) {
  char* local = write_window.find(to, BYTES);
  local ? copy_veiled(local, value, BYTES, VEIL) : write_checked(to, value, BYTES);
}

u64 read_flag(Address from, Order order);
void write_flag(Address to, u64 value, Order order);
void write_flag_low(Address to, u16 value, Order order);
void require_alignment(Address at, u32 bytes);
u64 update(Address word, u64 operand, u64 (*combine)(u64, u64));
void fence();
void acquire();
void wait_for_previous_launch();

// By the modelled clock, unless the caller is judging a deadline.
u64 steady_ticks(const char* caller = __builtin_FUNCTION());
u64 fine_ticks();
void back_off();

}  // namespace standin
