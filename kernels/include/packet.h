// Packets carry their flag inside the data, so they need no fence. Only 8 bytes arrive whole, so each 8 have a flag.
// A flag is never 0, and changes whenever a slot is reused.
#pragma once
#include "wait.h"

struct Ll8 {
  using Payload = u32;
  static constexpr u32 BYTES = 8;
  u64 word;
};
struct Ll16 {
  using Payload = u64;
  static constexpr u32 BYTES = 16;
  u64 low, high;
};

DEVICE u64 flagged(u32 data, u32 flag) { return u64(flag) << 32 | data; }

DEVICE void pack(Ll8& packet, u32 data, u32 flag) { packet = {flagged(data, flag)}; }
DEVICE void pack(Ll16& packet, u64 data, u32 flag) { packet = {flagged(u32(data), flag), flagged(data >> 32, flag)}; }

DEVICE u32 payload(const Ll8& packet) { return u32(packet.word); }
DEVICE u64 payload(const Ll16& packet) { return packet.high << 32 | u32(packet.low); }

DEVICE bool bears(const Ll8& packet, u32 flag) { return u32(packet.word >> 32) == flag; }
DEVICE bool bears(const Ll16& packet, u32 flag) {
  return (u32(packet.low >> 32) == flag) & (u32(packet.high >> 32) == flag);
}

DEVICE void peek(Ll8& packet, Address slot) { packet.word = load_flag<Order::Relaxed>(slot); }
DEVICE void peek(Ll16& packet, Address slot) { load_flag_pair(slot, packet.low, packet.high); }

DEVICE void post(Address slot, const Ll8& packet) { store_flag<Order::Relaxed>(slot, packet.word); }
DEVICE void post(Address slot, const Ll16& packet) { store_flag_pair(slot, packet.low, packet.high); }

template <class Packet>
DEVICE void send_packet(Address slot, typename Packet::Payload data, u32 flag) {
  Packet packet;
  pack(packet, data, flag);
  post(slot, packet);
}

template <class Packet>
DEVICE bool await_packet(const Watch& watch, u32 peer, Address slot, u32 flag, Packet& packet) {
  return spin_until(watch, peer, [&] {
    peek(packet, slot);
    return bears(packet, flag);
  });
}
