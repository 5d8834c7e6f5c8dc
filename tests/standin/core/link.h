// What a faulty link does to the bytes that cross it, and the copy engine.
#pragma once
#include "memory.h"

namespace standin {

enum class Fate { Arrives, Lost, Late };
// A packet is a flag in the high half of a word and data in the low half.
enum class Cargo { Data, Flag, Packet };

// Applies `faults` to bytes that lie at `offset` in the far allocation.
Fate cross(const Faults& faults, Cargo cargo, u64 offset, char* data, u64 bytes);

void spoil(char* data, u64 bytes);

// Moves bytes between the host and a region, whose veil they lose or gain.
inline void copy_veiled(void* to, const void* from, u64 bytes, u64 veil) {
  u64 at = 0;
  for (u64 word; at + 8 <= bytes; at += 8) {
    __builtin_memcpy(&word, static_cast<const char*>(from) + at, 8);
    word ^= veil;
    __builtin_memcpy(static_cast<char*>(to) + at, &word, 8);
  }
  for (; at < bytes; ++at) static_cast<char*>(to)[at] = static_cast<const char*>(from)[at] ^ char(veil);
}

// Either end may be a pointer to pinned host memory.
void queue_copy(void* stream, Address to, Address from, u64 bytes);

}  // namespace standin
