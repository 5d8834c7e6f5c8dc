// Packets show by their own contents that they have arrived, so they need no fence.
#pragma once
#include "wait.h"

// Only 8 bytes arrive whole, so each 8 have a flag. A flag is never 0, and changes whenever a slot is reused.
struct Ll8 {
  using Payload = u32;
  static constexpr u32 BYTES = 8;
  u64 word;
};
struct Ll16 {
  using Payload = u64;
  static constexpr u32 BYTES = 16;
  Vec16 words;
};

// All payload and no flag: a slot is full once none of its words is EMPTY, and the reader empties it again. EMPTY is a
// NaN in every floating-point type, and is sent as another NaN. So this serves only to reduce floating-point data.
struct Sentinel {
  using Payload = Vec16;
  static constexpr u32 BYTES = 16, EMPTY = ~0u;
  Vec16 words;
};

DEVICE u32 greater(u32 a, u32 b) { return a > b ? a : b; }

DEVICE void pack(Ll8& packet, u32 data, u32 flag) { packet.word = u64(flag) << 32 | data; }
DEVICE void pack(Ll16& packet, u64 data, u32 flag) { packet.words = Vec16{u32(data), flag, u32(data >> 32), flag}; }
DEVICE void pack(Sentinel& packet, Vec16 data, u32) {
  const auto word = [&](u32 w) { return computed_now(data[w] < Sentinel::EMPTY - 1 ? data[w] : Sentinel::EMPTY - 1); };
  packet.words = Vec16{word(0), word(1), word(2), word(3)};
}

DEVICE u32 payload(const Ll8& packet) { return u32(packet.word); }
DEVICE u64 payload(const Ll16& packet) { return u64(packet.words[2]) << 32 | packet.words[0]; }
DEVICE Vec16 payload(const Sentinel& packet) { return packet.words; }

// A number that is less than MISSING<Packet> once the packet has arrived. The greatest of several judges them all.
DEVICE u32 absence(const Ll8& packet, u32 flag) { return u32(packet.word >> 32) ^ flag; }
DEVICE u32 absence(const Ll16& packet, u32 flag) { return (packet.words[1] ^ flag) | (packet.words[3] ^ flag); }
DEVICE u32 absence(const Sentinel& packet, u32) {
  return greater(greater(packet.words[0], packet.words[1]), greater(packet.words[2], packet.words[3]));
}
template <class Packet>
constexpr u32 MISSING = 1;
template <>
inline constexpr u32 MISSING<Sentinel> = Sentinel::EMPTY;

template <class Packet>
DEVICE bool has_flag(const Packet& packet, u32 flag) {
  return absence(packet, flag) < MISSING<Packet>;
}

DEVICE void peek(Ll8& packet, Address slot) { packet.word = load_flag<Order::Relaxed>(slot); }
DEVICE void peek(Ll16& packet, Address slot) { packet.words = load_flag_pair(slot); }
DEVICE void peek(Sentinel& packet, Address slot) { packet.words = load_flag_pair(slot); }

DEVICE void post(Address slot, const Ll8& packet) { store_flag<Order::Relaxed>(slot, packet.word); }
DEVICE void post(Address slot, const Ll16& packet) { store_flag_pair(slot, packet.words); }
DEVICE void post(Address slot, const Sentinel& packet) { store_flag_pair(slot, packet.words); }

// Readies a slot that has been read for its next use.
DEVICE void recycle(Ll16, Address) {}
DEVICE void recycle(Sentinel, Address slot) { store_flag_pair(slot, ~Vec16{}); }

template <class Packet>
DEVICE void send_packet(Address slot, typename Packet::Payload data, u32 flag) {
  Packet packet;
  pack(packet, data, flag);
  post(slot, packet);
}

template <class Packet>
DEVICE bool await_packet(const Watchdog& watchdog, u32 peer, Address slot, u32 flag, Packet& packet) {
  return spin_until(watchdog, peer, [&] {
    peek(packet, slot);
    return has_flag(packet, flag);
  });
}

// Polls the `wanted(n)` of several packets, at `slot(n)` and from `peer(n)`, until all have come. The others must hold
// `flag` already.
template <class Packet, u32 COUNT, class Wanted, class Slot, class Peer>
DEVICE bool await_packets(const Watchdog& watchdog, Packet (&packets)[COUNT], u32 flag, Wanted wanted, Slot slot,
                          Peer peer) {
  const auto poll = [&] {
    UNROLL
    for (u32 n = 0; n < COUNT; ++n) {
      if (wanted(n)) peek(packets[n], slot(n));
    }
  };
  const auto all_arrived = [&] {
    u32 worst = 0;
    UNROLL
    for (u32 n = 0; n < COUNT; ++n) worst = greater(worst, absence(packets[n], flag));
    return computed_now(worst) < MISSING<Packet>;
  };
  const auto late_peer = [&] {
    u32 late = 0;
    UNROLL
    for (u32 n = 0; n < COUNT; ++n) late = has_flag(packets[n], flag) ? late : n;
    return peer(late);
  };
  return spin_until_all(watchdog, poll, all_arrived, late_peer);
}
