// What the plan kernel runs. Mirrored in src/plan/program.rs; the host has checked every address and length.
// A block's program is a Preamble, then instructions, each followed by its operands or counters, up to an End.
#pragma once
#include "primitives.h"

// Programs are copied as vectors and read as these.
#define RECORD struct __attribute__((aligned(16), may_alias))

constexpr u32 MAX_PROGRAM_BYTES = 16 + 64 * 10 * 64 + 16;

RECORD Preamble {
  // Kept on the device, so that a replayed graph moves on to new flags and counts.
  u64 launches;
};

enum class Kind : u16 {
  End,
  SyncBlock,
  Barrier,
  Raise,
  Await,
  Repeat,
  MoveVectors,
  MoveWords,
  MoveLl8,
  MoveLl16,
  // Only the general kernel has the rest.
  Post,
  // Moves of one source and one destination, which is a multicast address. So is the source of a reduction.
  SwitchReduce,
  SwitchStore,
  SwitchPackets,
};

struct __attribute__((aligned(8), may_alias)) Head {
  Kind kind;
  u16 ends_operation;
  u32 length;
};

RECORD Barrier {
  Head head;
  Address arrivals;
  u64 blocks;
};

enum class Scope : u32 { Relaxed, Device, System };

RECORD Signals {
  Head head;
  u32 counters;
  Scope scope;
};

// A raiser stores its count in a slot that only it writes. A waiter adds up all the slots.
RECORD Counter {
  Address address;
  // Where blocks that wait on the same counter draw their turns, or 0.
  Address tickets;
  u16 slots, peer;
  i32 first;
  u32 per_iteration, per_launch;
};

RECORD Repeat {
  Head head;
  u32 iterations, start;
  u64 scratch_step, scratch_wrap;
};

RECORD Move {
  Head head;
  u32 sources, destinations;
  u64 bytes, step;
};

enum class Region : u16 { Input, Output, Scratch };

RECORD Operand {
  Address address;
  Region region;
  u16 packets;
  u32 peer;
};

// Followed by a Request for each port channel.
RECORD Post {
  Head head;
  u32 requests, flush;
  Address queue, tickets;
};

// A copy, which may be empty, and then a signal, unless its address is 0.
RECORD Request {
  Address from, to;
  u64 bytes;
  u32 step_words;
  Region from_region, to_region;
  Counter signal;
};

// The records that follow an instruction.
template <class Item, class Instruction>
DEVICE const Item& item(const Instruction& instruction, u32 index) {
  return reinterpret_cast<const Item*>(&instruction + 1)[index];
}
