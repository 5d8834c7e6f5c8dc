// The round trip of a read. Each address depends on the value before, so only one read is in flight.
#include "pattern.h"
#include "stamps.h"

struct ChaseArgs {
  // Holds the pattern of `owner` in 32-bit words.
  Address region, stamps, tally;
  u32 seed, owner, value_mask;
  // One less than the number of 8-byte words in the region, which is a power of two.
  u32 word_mask;
  // Only this block works, which decides the multiprocessor.
  u32 block;
  // Seeds the order of the addresses.
  u32 path;
  u32 warm_up, samples, batch, unused;
};

KERNEL(chase, ChaseArgs) {
  if (block_id() != args.block) return;
  Mismatches found;
  const u32 salt = pattern_salt(args.seed, 0), reads = args.warm_up + args.samples * args.batch;
  u32 until_stamp = args.warm_up, sample = 0, word = scramble(0, args.path) & args.word_mask;
  note_clocks(args.stamps + CLOCKS_AT_START);
  NO_UNROLL
  for (u32 read = 0; read <= reads; ++read) {
    const u64 value = load_flag<Order::Relaxed>(args.region + 8ull * word);
    // All up to the first use of `value` happens while it is in flight.
    if (until_stamp-- == 0) {
      stamp(args.stamps, sample++, fine_ticks());
      until_stamp = args.batch - 1;
    }
    const Signed16 values = pattern_values(salt, args.owner, pattern_positions(2 * word), args.value_mask);
    const u32 low = values[0], high = values[1];
    const u32 next = scramble(read + 1, args.path) ^ low;
    if (__builtin_expect(value != (u64(high) << 32 | low), 0)) {
      compare(found, 8ull * word, low, u32(value));
      compare(found, 8ull * word + 4, high, u32(value >> 32));
    }
    word = (next ^ u32(value)) & args.word_mask;
  }
  note_clocks(args.stamps + CLOCKS_AT_END);
  report(found, args.tally);
}
