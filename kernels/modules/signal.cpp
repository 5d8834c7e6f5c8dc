// Semaphores as rising counters. The sender raises one in the receiver's memory for each signal; the receiver consumes
// each with a wait of its own, and raises one in the sender's memory to say so.
#include "mismatch.h"
#include "stamps.h"
#include "wait.h"

struct SignalArgs {
  Watchdog watchdog;
  Address mine, theirs, stamps, tally;
  // Only this block works, which decides the multiprocessor.
  u32 block;
  u32 peer;
  u32 samples, batch;
  u32 window, channels;
  // Where every counter starts.
  u64 sent;
};

constexpr u32 CHANNEL_STRIDE = 128;

// The first batch is the warm-up.
DEVICE u64 last_signal(const SignalArgs& args) { return args.sent + (args.samples + 1ull) * args.batch; }

// Waits on each of this thread's channels, and gives the lowest count seen, or 0 on giving up.
template <Order order, class Then>
DEVICE u64 await_channels(const SignalArgs& args, u64 least, u64 most, Mismatches& found, Then then) {
  u64 lowest = ~0ull;
  NO_UNROLL
  for (u32 at = CHANNEL_STRIDE * thread_id(); at < CHANNEL_STRIDE * args.channels;
       at += CHANNEL_STRIDE * block_width()) {
    u64 seen = 0;
    if (!spin_until(args.watchdog, args.peer, [&] { return (seen = load_flag<order>(args.mine + at)) >= least; }))
      return 0;
    then(at);
    if (seen > most) {
      compare(found, at, u32(least), u32(seen));
      compare(found, at + 4, u32(least >> 32), u32(seen >> 32));
    }
    if (seen < lowest) lowest = seen;
  }
  return lowest;
}

template <Order order>
DEVICE void send_signals(const SignalArgs& args) {
  if (block_id() != args.block) return;
  Mismatches found;
  const u64 last = last_signal(args);
  u64 consumed = args.sent;
  NO_UNROLL
  for (u64 number = args.sent + 1; number <= last; ++number) {
    if (number > consumed + args.window) {
      consumed = await_channels<order>(args, number - args.window, number - 1, found, [](u32) {});
      if (consumed == 0) break;
    }
    NO_UNROLL
    for (u32 channel = thread_id(); channel < args.channels; channel += block_width()) {
      store_flag<order>(args.theirs + CHANNEL_STRIDE * channel, number);
    }
  }
  await_channels<order>(args, last, last, found, [](u32) {});
  block_barrier();
  report(found, args.tally);
}

template <Order order>
DEVICE void consume_signals(const SignalArgs& args) {
  if (block_id() != args.block) return;
  Mismatches found;
  note_clocks(args.stamps + CLOCKS_AT_START);
  u64 number = args.sent;
  NO_UNROLL
  for (u32 sample = 0; sample <= args.samples; ++sample) {
    bool arrived = true;
    NO_UNROLL
    for (u32 i = 0; arrived && i < args.batch; ++i) {
      ++number;
      const auto acknowledge = [&](u32 at) { store_flag<order>(args.theirs + at, number); };
      arrived = await_channels<order>(args, number, number - 1 + args.window, found, acknowledge) != 0;
    }
    if (!block_all(arrived)) break;
    stamp(args.stamps, sample, fine_ticks());
  }
  note_clocks(args.stamps + CLOCKS_AT_END);
  report(found, args.tally);
}

KERNEL(signal_relaxed, SignalArgs) { send_signals<Order::Relaxed>(args); }
KERNEL(signal_ordered, SignalArgs) { send_signals<Order::AcqRel>(args); }
KERNEL(consume_relaxed, SignalArgs) { consume_signals<Order::Relaxed>(args); }
KERNEL(consume_ordered, SignalArgs) { consume_signals<Order::AcqRel>(args); }
