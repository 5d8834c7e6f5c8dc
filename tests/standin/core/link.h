// What a faulty link does to the bytes that cross it, and the copy engine.
#pragma once
#include "clock.h"
#include "device.h"
#include "memory.h"

namespace standin {

enum class Delivery { Arrives, Lost, Late };
// A packet is a flag in the high half of a word and data in the low half.
enum class Traffic { Data, Flag, Packet };

// Applies `faults` to bytes that lie at `offset` in the far allocation. A slow link is slow in real time too.
Delivery cross(const Faults& faults, Traffic traffic, u64 offset, char* data, u64 bytes, Slowdown& slow);

// Changes every second byte.
void corrupt(char* data, u64 bytes);

// Either end may be a pointer to pinned host memory.
void queue_copy(void* stream, Address to, Address from, u64 bytes);

}  // namespace standin
