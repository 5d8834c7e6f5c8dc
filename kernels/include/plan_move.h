// A plan's data operations. Each reduces its sources, or copies the only one, into all of its destinations.
#pragma once
#include "packet.h"
#include "plan_program.h"
#include "transfer.h"

// What this launch and this iteration of a pipeline add to an address.
struct Shifts {
  u64 input, output, scratch;
};

DEVICE Address address_of(const Operand& operand, const Shifts& shifts) {
  const u64 input = shifts.input, output = shifts.output, scratch = shifts.scratch;
  return operand.address + (operand.region == Region::Scratch ? scratch
                            : operand.region == Region::Input ? input
                                                              : output);
}

// Only with FANS_OUT can a lone source have several destinations.
template <class T, bool FANS_OUT>
DEVICE void move_vectors(const Move& move, const Shifts& shifts, u32 bytes, Reduce reduce) {
  const u32 sources = move.sources, destinations = move.destinations;
  const auto source = [&](u32 i) { return address_of(item<Operand>(move, i), shifts); };
  const auto destination = [&](u32 i) { return source(sources + i); };
  const Stride<u32> stride = stride_over(this_block(), 0u, bytes);
  if (sources == 1) {
    copy_vectors(stride, source(0), FANS_OUT ? destinations : 1, destination);
  } else {
    reduce_vectors<T, MAX_RANKS>(stride, reduce, sources, source, destinations, destination);
  }
}

// For plans that align to less than a vector.
template <class T>
DEVICE void move_words(const Move& move, const Shifts& shifts, u32 bytes, Reduce reduce) {
  NO_UNROLL
  for (u32 at = 4 * thread_id(); at < bytes; at += 4 * block_width()) {
    const auto address = [&](u32 i) { return address_of(item<Operand>(move, i), shifts) + at; };
    u32 word = load<u32>(address(0));
    if (move.sources > 1) {
      Totals<T, 4> total;
      begin(total, word);
      NO_UNROLL
      for (u32 i = 1; i < move.sources; ++i) accumulate(total, reduce, load<u32>(address(i)));
      word = result_of<u32>(total);
    }
    NO_UNROLL
    for (u32 i = 0; i < move.destinations; ++i) store(address(move.sources + i), word);
  }
}

// The sources are packets alone, or plain data and then any packets. A thread takes DEPTH payloads at a time, a block's
// width apart, from GROUP sources at a time. False if packets did not come.
template <class T, class Packet, bool REDUCES, u32 DEPTH, u32 GROUP>
DEVICE bool move_packets_by(const Watchdog& watchdog, const Move& move, const Shifts& shifts, Reduce reduce, u32 flag) {
  using Payload = typename Packet::Payload;
  const u32 row = sizeof(Payload) * block_width(), bytes = u32(move.bytes);
  const u32 sources = REDUCES ? move.sources : 1, operands = sources + move.destinations;
  const u32 plain_sources = item<Operand>(move, 0).packets ? 0 : 1;
  NO_UNROLL
  for (u32 at = sizeof(Payload) * thread_id(); at < bytes; at += DEPTH * row) {
    const auto present = [&](u32 k) { return k == 0 || at + k * row < bytes; };
    const auto plain = [&](u32 i) { return address_of(item<Operand>(move, i), shifts) + at; };
    const auto slot = [&](u32 i) { return item<Operand>(move, i).address + shifts.scratch + 2ull * at; };
    Payload data[DEPTH] = {};
    if (plain_sources) {
      const Address from = plain(0);
      UNROLL
      for (u32 k = 0; k < DEPTH; ++k) {
        if (present(k)) data[k] = load<Payload>(from + k * row);
      }
    }
    Totals<T, sizeof(Payload)> totals[DEPTH] = {};
    NO_UNROLL
    for (u32 first = plain_sources; first < sources; first += GROUP) {
      const auto is_source = [&](u32 g) { return g == 0 || first + g < sources; };
      Address slots[GROUP];
      Packet packets[GROUP * DEPTH];
      UNROLL
      for (u32 g = 0; g < GROUP; ++g) slots[g] = slot(is_source(g) ? first + g : first);
      UNROLL
      for (Packet& packet : packets) pack(packet, 0, flag);
      const auto wanted = [&](u32 n) { return is_source(n / DEPTH) && present(n % DEPTH); };
      const auto slot_of = [&](u32 n) { return slots[n / DEPTH] + n % DEPTH * 2 * row; };
      const auto peer_of = [&](u32 n) { return item<Operand>(move, first + n / DEPTH).peer; };
      if (!await_packets(watchdog, packets, flag, wanted, slot_of, peer_of)) return false;
      UNROLL
      for (u32 g = 0; g < GROUP; ++g) {
        const u32 source = first + g;
        UNROLL
        for (u32 k = 0; k < DEPTH; ++k) {
          if (source == 0) data[k] = payload(packets[g * DEPTH + k]);
          if (source == 1) begin(totals[k], data[k]);
          if (source >= 1 && is_source(g)) accumulate(totals[k], reduce, payload(packets[g * DEPTH + k]));
        }
      }
    }
    UNROLL
    for (u32 k = 0; k < DEPTH; ++k) {
      if (sources > 1) data[k] = result_of<Payload>(totals[k]);
    }
    NO_UNROLL
    for (u32 i = sources; i < operands; ++i) {
      const bool is_packets = item<Operand>(move, i).packets;
      const Address to = is_packets ? slot(i) : plain(i);
      UNROLL
      for (u32 k = 0; k < DEPTH; ++k) {
        if (present(k) && is_packets) send_packet<Packet>(to + k * 2 * row, data[k], flag);
        if (present(k) && !is_packets) store(to + k * row, data[k]);
      }
    }
  }
  return true;
}

// As many loads in flight as the registers allow: from one source of a long move, or from several of a short one.
template <class T, class Packet>
DEVICE bool move_packets(const Watchdog& watchdog, const Move& move, const Shifts& shifts, Reduce reduce, u32 flag) {
  if (move.sources == 1) return move_packets_by<T, Packet, false, 4, 1>(watchdog, move, shifts, reduce, flag);
  return move.bytes > sizeof(typename Packet::Payload) * block_width()
             ? move_packets_by<T, Packet, true, 2, 1>(watchdog, move, shifts, reduce, flag)
             : move_packets_by<T, Packet, true, 1, 3>(watchdog, move, shifts, reduce, flag);
}
