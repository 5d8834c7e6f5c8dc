// A plan's switch operations, on a target that has multicast. Elsewhere the host turns them into plain moves.
#pragma once
#include "multimem.h"
#include "plan_move.h"

#ifdef HAS_MULTIMEM
template <class Data, u32 DEPTH, class Load>
DEVICE void broadcast(Address to, u32 bytes, Load load_at) {
  const u32 row = sizeof(Data) * block_width();
  NO_UNROLL
  for (u32 at = sizeof(Data) * thread_id(); at < bytes; at += DEPTH * row) {
    const auto present = [&](u32 k) { return k == 0 || at + k * row < bytes; };
    Data data[DEPTH] = {};
    UNROLL
    for (u32 k = 0; k < DEPTH; ++k) {
      if (present(k)) data[k] = load_at(at + k * row);
    }
    UNROLL
    for (u32 k = 0; k < DEPTH; ++k) {
      if (present(k)) multimem_store(to + at + k * row, data[k]);
    }
  }
}

// Packets of both types are words of 8 bytes, each with its flag. False if they did not come.
DEVICE bool broadcast_packets(const Watchdog& watchdog, const Move& move, u64 half, u32 flag) {
  const Operand &source = item<Operand>(move, 0), &destination = item<Operand>(move, 1);
  NO_UNROLL
  for (u32 at = 4 * thread_id(); at < move.bytes; at += 4 * block_width()) {
    Ll8 packet;
    if (!await_packet(watchdog, source.peer, source.address + half + 2ull * at, flag, packet)) return false;
    multimem_store_flag(destination.address + half + 2ull * at, packet.word);
  }
  return true;
}

template <class T>
DEVICE void broadcast_data(const Move& move, const Shifts& shifts, u32 bytes, Reduce reduce) {
  const Address from = address_of(item<Operand>(move, 0), shifts), to = address_of(item<Operand>(move, 1), shifts);
  const bool is_aligned = (from | to | bytes) % 16 == 0;
  if (move.head.kind == Kind::SwitchStore) {
    if (is_aligned) return broadcast<Vec16, 4>(to, bytes, [&](u32 at) { return load16(from + at); });
    return broadcast<u32, 1>(to, bytes, [&](u32 at) { return load_element<u32>(from + at); });
  }
  if (is_aligned) {
    return broadcast<Vec16, 4>(to, bytes, [&](u32 at) { return multimem_load_reduce<T, Vec16>(from + at, reduce); });
  }
  broadcast<u32, 1>(to, bytes, [&](u32 at) { return multimem_load_reduce<T, u32>(from + at, reduce); });
}
#endif
