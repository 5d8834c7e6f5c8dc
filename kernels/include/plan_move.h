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

template <class T>
DEVICE void move_vectors(const Move& move, const Shifts& shifts, u32 bytes, Reduce reduce) {
  const u32 sources = move.sources, destinations = move.destinations;
  const auto source = [&](u32 i) { return address_of(item<Operand>(move, i), shifts); };
  const auto destination = [&](u32 i) { return source(sources + i); };
  // Only whole vectors come here, which lets the compiler drop the code for the rest.
  bytes &= ~15u;
  if (sources == 1) {
    copy_range(this_block_alone(), bytes, source(0), destination(0));
  } else {
    reduce_range<T>(this_block_alone(), bytes, reduce, sources, source, destinations, destination);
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
      Total<T> total = total_of<T>(word);
      NO_UNROLL
      for (u32 i = 1; i < move.sources; ++i) accumulate(total, reduce, load<u32>(address(i)));
      word = word_of(total);
    }
    NO_UNROLL
    for (u32 i = 0; i < move.destinations; ++i) store(address(move.sources + i), word);
  }
}

// The running reduction of one packet's payload.
template <class T, class Payload>
struct PayloadTotal {
  static constexpr u32 WORDS = sizeof(Payload) / 4;
  Total<T> words[WORDS];
};

template <class T, class Payload>
DEVICE void begin(PayloadTotal<T, Payload>& total, Payload data) {
  for (u32 w = 0; w < total.WORDS; ++w) total.words[w] = total_of<T>(u32(u64(data) >> 32 * w));
}

template <class T, class Payload>
DEVICE void accumulate(PayloadTotal<T, Payload>& total, Reduce reduce, Payload data) {
  for (u32 w = 0; w < total.WORDS; ++w) accumulate(total.words[w], reduce, u32(u64(data) >> 32 * w));
}

template <class T, class Payload>
DEVICE Payload payload_of(const PayloadTotal<T, Payload>& total) {
  u64 data = 0;
  for (u32 w = 0; w < total.WORDS; ++w) data |= u64(word_of(total.words[w])) << 32 * w;
  return Payload(data);
}

// The sources are packets alone, or plain data and then any packets. A thread takes two payloads at a time, a block's
// width apart, from two sources at a time. False if packets did not come.
template <class T, class Packet>
DEVICE bool move_packets(const Watch& watch, const Move& move, const Shifts& shifts, Reduce reduce, u32 flag) {
  using Payload = typename Packet::Payload;
  constexpr u32 DEPTH = 2, GROUP = 2;
  const u32 row = sizeof(Payload) * block_width(), sources = move.sources;
  const u32 bytes = u32(move.bytes);
  NO_UNROLL
  for (u32 at = sizeof(Payload) * thread_id(); at < bytes; at += DEPTH * row) {
    const auto present = [&](u32 k) { return k == 0 || at + k * row < bytes; };
    const auto plain = [&](u32 i, u32 k) { return address_of(item<Operand>(move, i), shifts) + (at + k * row); };
    const auto slot = [&](u32 i, u32 k) {
      return item<Operand>(move, i).address + shifts.scratch + 2ull * (at + k * row);
    };
    const u32 plain_sources = item<Operand>(move, 0).packets ? 0 : 1;
    Payload data[DEPTH] = {};
    for (u32 k = 0; k < DEPTH; ++k) {
      if (plain_sources && present(k)) data[k] = load<Payload>(plain(0, k));
    }
    PayloadTotal<T, Payload> totals[DEPTH] = {};
    NO_UNROLL
    for (u32 i = plain_sources; i < sources; i += GROUP) {
      Packet packets[GROUP * DEPTH] = {};
      const auto wanted = [&](u32 n) { return (n < DEPTH || i + n / DEPTH < sources) && present(n % DEPTH); };
#pragma GCC unroll 4
      for (u32 n = 0; n < GROUP * DEPTH; ++n) {
        if (wanted(n)) peek(packets[n], slot(i + n / DEPTH, n % DEPTH));
      }
#pragma GCC unroll 4
      for (u32 n = 0; n < GROUP * DEPTH; ++n) {
        const u32 source = i + n / DEPTH, k = n % DEPTH;
        if (!wanted(n)) continue;
        if (!bears(packets[n], flag) &&
            !await_packet(watch, item<Operand>(move, source).peer, slot(source, k), flag, packets[n])) {
          return false;
        }
        if (source == 0) data[k] = payload(packets[n]);
        if (source == 1) begin(totals[k], data[k]);
        if (source >= 1) accumulate(totals[k], reduce, payload(packets[n]));
      }
    }
    for (u32 k = 0; k < DEPTH; ++k) {
      if (sources > 1) data[k] = payload_of(totals[k]);
    }
    NO_UNROLL
    for (u32 i = sources; i < sources + move.destinations; ++i) {
      const bool packets = item<Operand>(move, i).packets;
      for (u32 k = 0; k < DEPTH; ++k) {
        if (present(k) && packets) send_packet<Packet>(slot(i, k), data[k], flag);
        if (present(k) && !packets) store(plain(i, k), data[k]);
      }
    }
  }
  return true;
}
