// What every test needs: filling, verifying and copying memory, reading the clock, and opening a timed span.
#include "pattern.h"
#include "transfer.h"
#include "wait.h"

enum class Dtype : u32 { F32, F16, Bf16, I32 };

// Memory as slots of pieces of elements. Element e of piece p holds the reduction, over `ranks_combined` ranks from
// `first_rank + p`, of their pattern at `first_index + e`.
struct PatternArgs {
  Address base, tally;
  u64 slot_bytes, piece_elements, first_index;
  u32 slots, pieces, first_rank, ranks_combined;
  u32 seed, mask;
  // With more ranks than a half type can count, only one in `turn_mask + 1` has a value at each position.
  u32 turn_mask;
  Dtype dtype;
  Reduce reduce;
  u32 unused;
};

constexpr u32 TILE_ELEMENTS = 4096;

// Calls `visit(address, bits)` with what each of this thread's elements should hold.
template <class T, class Visit>
DEVICE void walk_pattern_of(const PatternArgs& args, Visit visit) {
  const u32 tiles_per_piece = u32((args.piece_elements + TILE_ELEMENTS - 1) / TILE_ELEMENTS);
  NO_UNROLL
  for (u32 tile = block_id(); tile < args.slots * args.pieces * tiles_per_piece; tile += block_count()) {
    const u32 row = tile / tiles_per_piece, slot = row / args.pieces, piece = row % args.pieces;
    const u64 start = u64(tile % tiles_per_piece) * TILE_ELEMENTS, left = args.piece_elements - start;
    const Address base =
        args.base + slot * args.slot_bytes + (piece * args.piece_elements + start) * sizeof(typename T::Bits);
    NO_UNROLL
    for (u32 e = thread_id(); e < TILE_ELEMENTS && e < left; e += block_width()) {
      const u64 index = args.first_index + start + e;
      const u32 salt = pattern_salt(args.seed, slot, index), first_rank = args.first_rank + piece;
      const auto value = [&](u32 rank) {
        return (rank + salt + u32(index)) & args.turn_mask ? 0 : pattern_value(salt, rank, index, args.mask);
      };
      i32 total = value(first_rank);
      NO_UNROLL
      for (u32 k = 1; k < args.ranks_combined; ++k) {
        // Not `combine`: the check must not share its arithmetic with what it checks.
        const i32 next = value(first_rank + k);
        if (args.reduce == Reduce::Sum) total += next;
        if (args.reduce == Reduce::Min && next < total) total = next;
        if (args.reduce == Reduce::Max && next > total) total = next;
      }
      visit(base + e * sizeof(typename T::Bits), narrow(T{}, typename T::Wide(total)));
    }
  }
}

template <class Visit>
DEVICE void walk_pattern(const PatternArgs& args, Visit visit) {
  if (args.dtype == Dtype::F32) walk_pattern_of<F32>(args, visit);
  if (args.dtype == Dtype::F16) walk_pattern_of<F16>(args, visit);
  if (args.dtype == Dtype::Bf16) walk_pattern_of<Bf16>(args, visit);
  if (args.dtype == Dtype::I32) walk_pattern_of<I32>(args, visit);
}

KERNEL(fill, PatternArgs) {
  walk_pattern(args, [](Address at, auto bits) { store(at, bits); });
}

KERNEL(verify, PatternArgs) {
  Mismatches found;
  walk_pattern(args, [&](Address at, auto bits) { compare(found, at - args.base, bits, load<decltype(bits)>(at)); });
  report(found, args.tally);
}

struct SetArgs {
  Address base;
  u64 bytes;
  u32 word, unused;
};

KERNEL(set, SetArgs) {
  const u32 word = args.word;
  for_each_group<1>(stride_over(whole_grid(), 0ull, args.bytes),
                    [&](u64 at, auto) { store16(args.base + at, Vec16{word, word, word, word}); });
  for_each_leftover<u16>(whole_grid(), args.bytes, [&](u64 at) { store(args.base + at, u16(word)); });
}

struct CopyArgs {
  Address to, from;
  u64 bytes;
};

// Within a device, one vector to a thread and as many blocks as that takes is the fastest shape.
KERNEL(copy, CopyArgs) {
  copy_range<1>(whole_grid(), args.bytes, args.from, 1, [&](u32) { return args.to; });
}

// For a grid that has only part of the device, or a link with a long round trip: four loads in flight for each thread.
KERNEL(copy_deep, CopyArgs) {
  copy_range<4>(whole_grid(), args.bytes, args.from, 1, [&](u32) { return args.to; });
}

struct CopyBothArgs {
  CopyArgs first, second;
};

// Two copies of one length, in step. Over PCIe, writes that ran free would starve the requests of the reads. So rows of
// threads take the two copies in turn, one vector to a thread.
KERNEL(copy_both, CopyBothArgs) {
  constexpr u64 ROW = 512;
  const u64 bytes = args.first.bytes, rows = (bytes + ROW - 1) / ROW;
  for_each_group<1>(stride_over(whole_grid(), 0ull, 2 * rows * ROW), [&](u64 interleaved, auto) {
    const u64 at = interleaved / (2 * ROW) * ROW + interleaved % ROW;
    const bool is_first = interleaved / ROW % 2 == 0;
    if (at + 16 > bytes) return;
    store16((is_first ? args.first.to : args.second.to) + at,
            load16((is_first ? args.first.from : args.second.from) + at));
  });
  for_each_leftover<u16>(whole_grid(), bytes, [&](u64 at) {
    store(args.first.to + at, load<u16>(args.first.from + at));
    store(args.second.to + at, load<u16>(args.second.from + at));
  });
}

struct MarkArgs {
  Address status;
  u64 mark;
};

// The word after the mark gets the steady clock.
KERNEL(mark, MarkArgs) {
  store_flag<Order::Relaxed>(args.status + STATUS_MARK + 8, steady_ticks());
  store_flag<Order::AcqRel>(args.status + STATUS_MARK, args.mark);
}

struct GateArgs {
  Watch watch;
  // A word for each rank in shared host memory, which only that rank writes.
  Address arrivals;
  u64 ticket;
  // How long to wait for the host. A call that blocks until its work is done would otherwise never return.
  u64 hold_ticks;
  u32 rank, ranks;
};

// Holds the stream until the host has queued the timed span behind it, and then until every rank has come as far.
KERNEL(gate, GateArgs) {
  if (thread_id() == 0) {
    const u64 until = steady_ticks() + args.hold_ticks;
    const bool open = spin_until(args.watch, args.rank, [&] {
      return load_flag<Order::Relaxed>(args.watch.status + STATUS_GATE) >= args.ticket || steady_ticks() > until;
    });
    if (open && args.ranks > 0) store_flag<Order::AcqRel>(args.arrivals + 8 * args.rank, args.ticket);
  }
  block_barrier();
  for (u32 peer = thread_id(); peer < args.ranks; peer += block_width()) {
    if (!await_count<Order::AcqRel>(args.watch, peer, args.arrivals + 8 * peer, args.ticket)) break;
  }
  block_barrier();
}
