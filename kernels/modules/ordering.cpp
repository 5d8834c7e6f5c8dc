// A test for stale data. The writer sends a block of data and then its flag; the reader is already polling, and reads
// the data the moment that the flag shows. Receipts return through host memory, so only one direction is tested.
#include "mismatch.h"
#include "packet.h"

struct OrderingArgs {
  Watchdog watchdog;
  // A channel for each block, zeroed at first: the flag's cache line, and then the data.
  Address channels;
  // A cache line for each block, in which the reader writes the last round that it has read.
  Address receipts;
  Address tally;
  u32 first_round, last_round;
  u32 channel_bytes, payload_bytes;
  u32 peer, in_packets;
};

constexpr u32 CACHE_LINE = 128;

// Never 0. A word that is left over from the round before is less by 2, by which src/suite/check/ordering.rs knows it.
DEVICE u32 word_in_round(u32 at, u32 round) { return (scramble(at, block_id()) | 1) + 2 * round; }

DEVICE void write_data(const OrderingArgs& args, Address channel, u32 round) {
  NO_UNROLL
  for (u32 at = 16 * thread_id(); at < args.payload_bytes; at += 16 * block_width()) {
    Vec16 data = {};
    for (u32 w = 0; w < 4; ++w) data[w] = word_in_round(at + 4 * w, round);
    store16(channel + CACHE_LINE + at, data);
  }
  block_barrier();
  if (thread_id() == 0) store_flag<Order::AcqRel>(channel, round);
}

DEVICE bool read_data(const OrderingArgs& args, Address channel, u32 round, Mismatches& found) {
  const u64 start = channel - args.channels;
  u64 flag = round;
  const auto changed = [&] { return (flag = load_flag<Order::AcqRel>(channel)) != round - 1; };
  if (!block_all(thread_id() != 0 || spin_until(args.watchdog, args.peer, changed))) return false;
  compare(found, start, round, u32(flag));
  compare(found, start + 4, 0, u32(flag >> 32));
  NO_UNROLL
  for (u32 at = 16 * thread_id(); at < args.payload_bytes; at += 16 * block_width()) {
    const Vec16 data = load16(channel + CACHE_LINE + at);
    for (u32 w = 0; w < 4; ++w) {
      compare(found, start + CACHE_LINE + at + 4 * w, word_in_round(at + 4 * w, round), data[w]);
    }
  }
  return true;
}

DEVICE void write_packets(const OrderingArgs& args, Address channel, u32 round) {
  NO_UNROLL
  for (u32 at = 4 * thread_id(); at < args.payload_bytes; at += 4 * block_width()) {
    send_packet<Ll8>(channel + CACHE_LINE + 2 * at, word_in_round(at, round), round);
  }
}

DEVICE bool read_packets(const OrderingArgs& args, Address channel, u32 round, Mismatches& found) {
  NO_UNROLL
  for (u32 at = 4 * thread_id(); at < args.payload_bytes; at += 4 * block_width()) {
    const Address slot = channel + CACHE_LINE + 2 * at;
    Ll8 packet;
    if (!await_packet(args.watchdog, args.peer, slot, round, packet)) return false;
    compare(found, slot - args.channels, word_in_round(at, round), payload(packet));
  }
  return true;
}

KERNEL(ordering_write, OrderingArgs) {
  const Address channel = args.channels + block_id() * args.channel_bytes;
  const Address receipt = args.receipts + block_id() * CACHE_LINE;
  NO_UNROLL
  for (u32 round = args.first_round; round <= args.last_round; ++round) {
    if (!block_all(thread_id() != 0 || await_count<Order::AcqRel>(args.watchdog, args.peer, receipt, round - 1)))
      return;
    args.in_packets ? write_packets(args, channel, round) : write_data(args, channel, round);
  }
}

KERNEL(ordering_read, OrderingArgs) {
  const Address channel = args.channels + block_id() * args.channel_bytes;
  Mismatches found;
  NO_UNROLL
  for (u32 round = args.first_round; round <= args.last_round; ++round) {
    const bool arrived =
        args.in_packets ? read_packets(args, channel, round, found) : read_data(args, channel, round, found);
    if (!block_all(arrived)) break;
    if (thread_id() == 0) store_flag<Order::AcqRel>(args.receipts + block_id() * CACHE_LINE, round);
  }
  report(found, args.tally);
}
