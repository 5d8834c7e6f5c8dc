// Ping-pong. Each side writes to the other's memory and polls its own; a message's number is its flag.
#include "mismatch.h"
#include "packet.h"
#include "stamps.h"
#include "transfer.h"

struct BounceArgs {
  Watchdog watchdog;
  Address mine, theirs, stamps, tally;
  // The number of the last message before this launch.
  u64 sent;
  // How long the responder holds each message.
  u64 delay_ticks;
  // Only this block works, which decides the multiprocessor.
  u32 block;
  u32 peer, initiates;
  u32 warm_up, samples, batch;
  u32 payload_bytes, unused;
};

// A flag that is ahead of every message sent so far was damaged on the way.
template <Order order>
DEVICE bool await_flag(const BounceArgs& args, u64 number, Mismatches& found) {
  if (spin_until(args.watchdog, args.peer, [&] { return load_flag<order>(args.mine) == number; })) return true;
  const u64 seen = load_flag<order>(args.mine);
  if (seen > number) compare(found, 0, u32(number), u32(seen));
  if (seen > number) compare(found, 4, u32(number >> 32), u32(seen >> 32));
  return false;
}

constexpr u32 WORD_STEP = 0x9E3779B1u;

// Word `index` of a message. It differs from every other word of the message, and from that of the messages before.
// Making it is part of the timed loop, so it costs one addition.
DEVICE u32 payload_word(u32 index, u64 number, u32 to_initiator) {
  return index * WORD_STEP + u32(number) * 0xC2B2AE3Du + to_initiator * 0x85EBCA77u;
}

// How many loads of a long payload each thread keeps in flight.
constexpr u32 DEPTH = 4;

// The kinds of message.
template <Order order>
struct BareFlag {};
// Up to two packets for each thread, which polls them itself.
template <class Packet>
struct Packets {};
template <class Packet>
struct ManyPackets : Packets<Packet> {};
struct DataThenFlag {};

template <Order order>
DEVICE void send(BareFlag<order>, const BounceArgs& args, u64 number) {
  store_flag<order>(args.theirs, number);
}
template <Order order>
DEVICE bool receive(BareFlag<order>, const BounceArgs& args, u64 number, Mismatches& found) {
  return await_flag<order>(args, number, found);
}

template <class Packet>
DEVICE u32 packet_count(const BounceArgs& args) {
  return args.payload_bytes / sizeof(typename Packet::Payload);
}

// Packets take twice the room of their payload, and are double-buffered by the parity of the message's number.
template <class Packet>
DEVICE Address packet_slot(Address buffers, const BounceArgs& args, u64 number, u32 index) {
  return buffers + u32(number) % 2 * 2 * args.payload_bytes + u64(index) * Packet::BYTES;
}

// Packet `index` of a message, as it is sent.
DEVICE void make_packet(Ll8& packet, u32 index, u64 number, u32 to_initiator) {
  pack(packet, payload_word(index, number, to_initiator), u32(number));
}
DEVICE void make_packet(Ll16& packet, u32 index, u64 number, u32 to_initiator) {
  Ll8 low, high;
  make_packet(low, 2 * index, number, to_initiator);
  make_packet(high, 2 * index + 1, number, to_initiator);
  packet.words = Vec16(FlagPair{low.word, high.word});
}

// Zero if the two are the same.
DEVICE u64 difference(const Ll8& one, const Ll8& other) { return one.word ^ other.word; }
DEVICE u64 difference(const Ll16& one, const Ll16& other) {
  const FlagPair left = FlagPair(one.words), right = FlagPair(other.words);
  return (left[0] ^ right[0]) | (left[1] ^ right[1]);
}

template <class Packet>
DEVICE void send(Packets<Packet>, const BounceArgs args, u64 number) {
  NO_UNROLL
  for (u32 index = thread_id(); index < packet_count<Packet>(args); index += block_width()) {
    Packet packet;
    make_packet(packet, index, number, !args.initiates);
    post(packet_slot<Packet>(args.theirs, args, number, index), packet);
  }
}

template <class Packet>
DEVICE void compare_payloads(Mismatches& found, u32 index, const Packet& expected, const Packet& actual) {
  constexpr u32 BYTES = sizeof(typename Packet::Payload);
  for (u32 at = 0; at < BYTES; at += 4) {
    compare(found, index * BYTES + at, u32(u64(payload(expected)) >> 8 * at), u32(u64(payload(actual)) >> 8 * at));
  }
}

// Waits for each of this thread's packets from `begin` to `end` in turn, and verifies it.
template <class Packet>
DEVICE bool receive_each(const BounceArgs& args, u64 number, u32 begin, u32 end, Mismatches& found) {
  NO_UNROLL
  for (u32 index = begin + thread_id(); index < end; index += block_width()) {
    Packet expected, actual;
    make_packet(expected, index, number, args.initiates);
    const Address slot = packet_slot<Packet>(args.mine, args, number, index);
    if (!await_packet(args.watchdog, args.peer, slot, u32(number), actual)) return false;
    compare_payloads(found, index, expected, actual);
  }
  return true;
}

template <class Packet>
DEVICE bool receive(Packets<Packet>, const BounceArgs& args, u64 number, Mismatches& found) {
  return block_all(receive_each<Packet>(args, number, 0, packet_count<Packet>(args), found));
}

// Verifies those of this thread's packets from `begin` to `end` that have arrived, and tells whether all had.
template <class Packet>
DEVICE bool verify_arrived(const BounceArgs& args, u64 number, u32 begin, u32 end, Mismatches& found) {
  bool has_all = true;
  NO_UNROLL
  for (u32 first = begin + thread_id(); first < end; first += DEPTH * block_width()) {
    const auto expected = [&](u32 index) {
      Packet packet;
      make_packet(packet, index, number, args.initiates);
      return packet;
    };
    const auto index = [&](u32 k) { return first + k * block_width(); };
    Packet actual[DEPTH];
    UNROLL
    for (u32 k = 0; k < DEPTH; ++k) {
      actual[k] = expected(index(k));
      if (index(k) < end) peek(actual[k], packet_slot<Packet>(args.mine, args, number, index(k)));
    }
    u64 differences = 0;
    UNROLL
    for (u32 k = 0; k < DEPTH; ++k) differences |= difference(expected(index(k)), actual[k]);
    if (__builtin_expect(differences == 0, 1)) continue;
    // The packets move up through the array, since a loop that indexed it would put it in memory.
    NO_UNROLL
    for (u32 k = 0; k < DEPTH; ++k) {
      const bool has_arrived = has_flag(actual[0], u32(number));
      if (has_arrived) compare_payloads(found, index(k), expected(index(k)), actual[0]);
      has_all = has_all && has_arrived;
      UNROLL
      for (u32 next = 1; next < DEPTH; ++next) actual[next - 1] = actual[next];
    }
  }
  return has_all;
}

// A long payload is read in windows, and one thread polls only a window's last packet. Polling the others would take
// their cache lines from a CPU that is still writing them, which can slow it tenfold.
template <class Packet>
DEVICE bool receive(ManyPackets<Packet>, const BounceArgs args, u64 number, Mismatches& found) {
  constexpr u32 WINDOW = DEPTH * 1024;
  const u32 count = packet_count<Packet>(args);
  const auto end_of = [&](u32 begin) { return begin + WINDOW < count ? begin + WINDOW : count; };
  const auto last_slot = [&](u32 begin) { return packet_slot<Packet>(args.mine, args, number, end_of(begin) - 1); };
  const bool polls = thread_id() == 0;
  Packet last = {};
  bool arrived = true;
  NO_UNROLL
  for (u32 begin = 0; begin < count; begin += WINDOW) {
    if (polls && arrived && !has_flag(last, u32(number))) {
      arrived = await_packet(args.watchdog, args.peer, last_slot(begin), u32(number), last);
    }
    if (!block_all(arrived)) return false;
    // This load of the next window's last packet is in flight together with this window's loads.
    if (polls) peek(last, last_slot(begin + WINDOW));
    if (verify_arrived<Packet>(args, number, begin, end_of(begin), found)) continue;
    arrived = receive_each<Packet>(args, number, begin, end_of(begin), found);
  }
  return block_all(arrived);
}

// The data follows the flag's cache line.
constexpr u32 DATA_OFFSET = 128;

// The four words at byte `at`.
DEVICE Vec16 payload_vector(u32 at, u64 number, u32 to_initiator) {
  return payload_word(at / 4, number, to_initiator) + Vec16{0, 1, 2, 3} * WORD_STEP;
}

DEVICE void send(DataThenFlag, const BounceArgs args, u64 number) {
  for_each_group<1>(stride_over(this_block(), 0u, args.payload_bytes), [&](u32 at, auto) {
    store16(args.theirs + DATA_OFFSET + at, payload_vector(at, number, !args.initiates));
  });
  block_barrier();
  if (thread_id() == 0) store_flag<Order::AcqRel>(args.theirs, number);
}

DEVICE bool receive(DataThenFlag, const BounceArgs args, u64 number, Mismatches& found) {
  if (!block_all(thread_id() != 0 || await_flag<Order::AcqRel>(args, number, found))) return false;
  const Stride<u32> stride = stride_over(this_block(), 0u, args.payload_bytes);
  for_each_group<DEPTH>(stride, [&](u32 first, auto is_present) {
    Vec16 data[DEPTH] = {};
    UNROLL
    for (u32 k = 0; k < DEPTH; ++k) {
      if (is_present(k)) data[k] = load16(args.mine + DATA_OFFSET + first + k * stride.step);
    }
    UNROLL
    for (u32 k = 0; k < DEPTH; ++k) {
      const u32 at = first + k * stride.step;
      const Vec16 expected = payload_vector(at, number, args.initiates);
      const Vec16 wrong = data[k] ^ expected;
      if (__builtin_expect(!is_present(k) || (wrong[0] | wrong[1] | wrong[2] | wrong[3]) == 0, 1)) continue;
      UNROLL
      for (u32 w = 0; w < 4; ++w) compare(found, at + 4 * w, expected[w], data[k][w]);
    }
  });
  return true;
}

DEVICE u64 last_number(const BounceArgs& args) { return args.sent + args.warm_up + u64(args.samples) * args.batch + 1; }

// Stamping happens while the message is in flight, so it costs the round trip next to nothing. One more round closes
// the last sample.
template <class Message>
DEVICE void initiate(const BounceArgs& args, Mismatches& found) {
  const u64 last = last_number(args);
  u32 until_stamp = args.warm_up, sample = 0;
  note_clocks(args.stamps + CLOCKS_AT_START);
  NO_UNROLL
  for (u64 number = args.sent + 1; number <= last; ++number) {
    // An interruption between a send and its stamp would make the next sample shorter than any round trip.
    const u64 before_send = THREADS_GET_INTERRUPTED && until_stamp == 0 ? fine_ticks() : 0;
    send(Message{}, args, number);
    if (until_stamp-- == 0) {
      stamp(args.stamps, sample++, THREADS_GET_INTERRUPTED ? before_send : fine_ticks());
      until_stamp = args.batch - 1;
    }
    if (!receive(Message{}, args, number, found)) return;
  }
  note_clocks(args.stamps + CLOCKS_AT_END);
}

template <class Message, class Hold>
DEVICE void respond(const BounceArgs& args, Mismatches& found, Hold hold) {
  const u64 last = last_number(args);
  NO_UNROLL
  for (u64 number = args.sent + 1; number <= last; ++number) {
    if (!receive(Message{}, args, number, found)) return;
    hold();
    send(Message{}, args, number);
  }
}

template <class Message>
DEVICE void bounce(const BounceArgs& args) {
  if (block_id() != args.block) return;
  Mismatches found;
  if (args.initiates) {
    initiate<Message>(args, found);
  } else if (args.delay_ticks == 0) {
    respond<Message>(args, found, [] {});
  } else {
    respond<Message>(args, found, [&] {
      // Counted from the moment of arrival; the host keeps the delay far below the deadline.
      for (const u64 began = steady_ticks(); steady_ticks() - began < args.delay_ticks;) {
      }
    });
  }
  report(found, args.tally);
}

template <class Packet>
DEVICE void bounce_packets(const BounceArgs& args) {
  if (packet_count<Packet>(args) <= 2 * block_width()) return bounce<Packets<Packet>>(args);
  bounce<ManyPackets<Packet>>(args);
}

KERNEL(bounce_relaxed, BounceArgs) { bounce<BareFlag<Order::Relaxed>>(args); }
KERNEL(bounce_ordered, BounceArgs) { bounce<BareFlag<Order::AcqRel>>(args); }
KERNEL(bounce_ll8, BounceArgs) { bounce_packets<Ll8>(args); }
KERNEL(bounce_ll16, BounceArgs) { bounce_packets<Ll16>(args); }
KERNEL(bounce_data, BounceArgs) { bounce<DataThenFlag>(args); }
