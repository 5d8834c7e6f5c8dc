// Ping-pong. Each side writes to the other's memory and polls its own; a message's number is its flag.
#include "packet.h"
#include "pattern.h"
#include "stamps.h"

struct BounceArgs {
  Watch watch;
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
  if (spin_until(args.watch, args.peer, [&] { return load_flag<order>(args.mine) == number; })) return true;
  const u64 seen = load_flag<order>(args.mine);
  if (seen > number) compare(found, 0, u32(number), u32(seen));
  if (seen > number) compare(found, 4, u32(number >> 32), u32(seen >> 32));
  return false;
}

DEVICE u32 payload_word(u32 offset, u64 number, u32 to_initiator) {
  return scramble(offset, u32(number) * 0xC2B2AE3Du + to_initiator) | 1;
}

template <Order order>
struct BareFlag {};
template <class Packet>
struct Packets {};
struct DataThenFlag {};

template <Order order>
DEVICE void send(BareFlag<order>, const BounceArgs& args, u64 number) {
  store_flag<order>(args.theirs, number);
}
template <Order order>
DEVICE bool receive(BareFlag<order>, const BounceArgs& args, u64 number, Mismatches& found) {
  return await_flag<order>(args, number, found);
}

// Packets take twice their payload, in two halves that are used in turn.
DEVICE u32 packet_slot(const BounceArgs& args, u64 number, u32 at) {
  return 2 * (u32(number) % 2 * args.payload_bytes + at);
}

template <class Packet>
DEVICE void send(Packets<Packet>, const BounceArgs& args, u64 number) {
  constexpr u32 STEP = Packet::BYTES / 2;
  NO_UNROLL
  for (u32 at = STEP * thread_id(); at < args.payload_bytes; at += STEP * block_width()) {
    u64 data = 0;
    for (u32 i = 0; i < STEP; i += 4) data |= u64(payload_word(at + i, number, !args.initiates)) << 8 * i;
    send_packet<Packet>(args.theirs + packet_slot(args, number, at), typename Packet::Payload(data), u32(number));
  }
}
template <class Packet>
DEVICE bool receive(Packets<Packet>, const BounceArgs& args, u64 number, Mismatches& found) {
  constexpr u32 STEP = Packet::BYTES / 2;
  bool arrived = true;
  NO_UNROLL
  for (u32 at = STEP * thread_id(); arrived && at < args.payload_bytes; at += STEP * block_width()) {
    Packet packet;
    arrived = await_packet(args.watch, args.peer, args.mine + packet_slot(args, number, at), u32(number), packet);
    for (u32 i = 0; arrived && i < STEP; i += 4) {
      compare(found, at + i, payload_word(at + i, number, args.initiates), u32(u64(payload(packet)) >> 8 * i));
    }
  }
  return block_all(arrived);
}

// The data follows the flag's cache line.
constexpr u32 DATA_OFFSET = 128;

DEVICE void send(DataThenFlag, const BounceArgs& args, u64 number) {
  NO_UNROLL
  for (u32 at = 16 * thread_id(); at < args.payload_bytes; at += 16 * block_width()) {
    Vec16 data = {};
    for (u32 w = 0; w < 4; ++w) data[w] = payload_word(at + 4 * w, number, !args.initiates);
    store16(args.theirs + DATA_OFFSET + at, data);
  }
  block_barrier();
  if (thread_id() == 0) store_flag<Order::AcqRel>(args.theirs, number);
}
DEVICE bool receive(DataThenFlag, const BounceArgs& args, u64 number, Mismatches& found) {
  if (!block_all(thread_id() != 0 || await_flag<Order::AcqRel>(args, number, found))) return false;
  NO_UNROLL
  for (u32 at = 16 * thread_id(); at < args.payload_bytes; at += 16 * block_width()) {
    const Vec16 data = load16(args.mine + DATA_OFFSET + at);
    for (u32 w = 0; w < 4; ++w) compare(found, at + 4 * w, payload_word(at + 4 * w, number, args.initiates), data[w]);
  }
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

KERNEL(bounce_relaxed, BounceArgs) { bounce<BareFlag<Order::Relaxed>>(args); }
KERNEL(bounce_ordered, BounceArgs) { bounce<BareFlag<Order::AcqRel>>(args); }
KERNEL(bounce_ll8, BounceArgs) { bounce<Packets<Ll8>>(args); }
KERNEL(bounce_ll16, BounceArgs) { bounce<Packets<Ll16>>(args); }
KERNEL(bounce_data, BounceArgs) { bounce<DataThenFlag>(args); }
