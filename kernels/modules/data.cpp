// What every test needs: filling, verifying and copying memory, reading the clock, and opening a timed span.
#include "tiles.h"
#include "transfer.h"
#include "wait.h"

enum class Dtype : u32 { F32, F16, Bf16, I32 };

struct PatternArgs {
  Extent extent;
  u32 mask;
  // With more ranks than a half type can count, only one in `turn_mask + 1` has a value at each position.
  u32 turn_mask;
  Dtype dtype;
  Reduce reduce;
};

constexpr u32 LANES = 4;

// Neighbouring elements, which one thread makes or compares at once.
struct Quad {
  Address at;
  u32 element_bytes;
  // Fewer than `LANES` at the end of a piece.
  u32 count;
  // What each should hold.
  Vec16 bits;

  METHOD bool is_one_access() const { return count == LANES && (at & (LANES * element_bytes - 1)) == 0; }
};

template <class T>
DEVICE Vec16 narrow_lanes(Signed16 totals) {
  const auto lane = [&](u32 index) -> u32 { return narrow(T{}, typename T::Wide(totals[index])); };
  return Vec16{lane(0), lane(1), lane(2), lane(3)};
}

DEVICE Vec16 expected_bits(const PatternArgs& args, u32 salt, u32 first_rank, u64 index) {
  const Vec16 positions = pattern_positions(index);
  const auto values = [&](u32 rank) {
    return pattern_values(salt, rank, positions, args.mask) & (((positions + (rank + salt)) & args.turn_mask) == 0);
  };
  Signed16 totals = values(first_rank);
  NO_UNROLL
  for (u32 k = 1; k < args.extent.ranks_combined; ++k) {
    // Not `combine`: the check must not share its arithmetic with what it checks.
    const Signed16 next = values(first_rank + k);
    if (args.reduce == Reduce::Sum) totals += next;
    if (args.reduce == Reduce::Min) totals = next < totals ? next : totals;
    if (args.reduce == Reduce::Max) totals = next > totals ? next : totals;
  }
  if (args.dtype == Dtype::F32) return narrow_lanes<F32>(totals);
  if (args.dtype == Dtype::F16) return narrow_lanes<F16>(totals);
  if (args.dtype == Dtype::Bf16) return narrow_lanes<Bf16>(totals);
  return narrow_lanes<I32>(totals);
}

// Calls `visit(quad)` for each of this thread's quads.
template <class Visit>
DEVICE void walk_pattern(const PatternArgs args, Visit visit) {
  const u32 element_bytes = args.dtype == Dtype::F16 || args.dtype == Dtype::Bf16 ? 2 : 4;
  for_each_tile(args.extent, [&](const Tile& tile) {
    NO_UNROLL
    for (u32 e = LANES * thread_id(); e < tile.elements; e += LANES * block_width()) {
      const Vec16 bits = expected_bits(args, tile.salt, tile.first_rank, tile.first_index + e);
      visit(Quad{tile.base + e * element_bytes, element_bytes, tile.elements - e < LANES ? tile.elements - e : LANES,
                 bits});
    }
  });
}

DEVICE u64 packed_halves(Vec16 bits) { return u64(bits[3] << 16 | bits[2]) << 32 | (bits[1] << 16 | bits[0]); }

KERNEL(fill, PatternArgs) {
  walk_pattern(args, [](const Quad& quad) {
    const bool is_half = quad.element_bytes == 2;
    if (quad.is_one_access()) return is_half ? store(quad.at, packed_halves(quad.bits)) : store16(quad.at, quad.bits);
    UNROLL
    for (u32 lane = 0; lane < LANES; ++lane) {
      const Address at = quad.at + lane * quad.element_bytes;
      if (lane < quad.count) is_half ? store(at, u16(quad.bits[lane])) : store(at, u32(quad.bits[lane]));
    }
  });
}

// Lanes past the count get what they should hold.
DEVICE Vec16 load_quad(const Quad& quad) {
  const bool is_half = quad.element_bytes == 2;
  if (quad.is_one_access()) {
    if (!is_half) return load16(quad.at);
    const u64 halves = load<u64>(quad.at);
    return Vec16{u16(halves), u16(halves >> 16), u16(halves >> 32), u16(halves >> 48)};
  }
  Vec16 actual = quad.bits;
  UNROLL
  for (u32 lane = 0; lane < LANES; ++lane) {
    const Address at = quad.at + lane * quad.element_bytes;
    if (lane < quad.count) actual[lane] = is_half ? load<u16>(at) : load<u32>(at);
  }
  return actual;
}

KERNEL(verify, PatternArgs) {
  Mismatches found;
  walk_pattern(args, [&](const Quad& quad) {
    const Vec16 actual = load_quad(quad), differences = actual ^ quad.bits;
    if (__builtin_expect((differences[0] | differences[1] | differences[2] | differences[3]) == 0, 1)) return;
    UNROLL
    for (u32 lane = 0; lane < LANES; ++lane) {
      compare(found, quad.at - args.extent.base + lane * quad.element_bytes, quad.bits[lane], actual[lane]);
    }
  });
  report(found, args.extent.tally);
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
  Watchdog watchdog;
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
    const bool open = spin_until(args.watchdog, args.rank, [&] {
      return load_flag<Order::Relaxed>(args.watchdog.status + STATUS_GATE) >= args.ticket || steady_ticks() > until;
    });
    if (open && args.ranks > 0) store_flag<Order::AcqRel>(args.arrivals + 8 * args.rank, args.ticket);
  }
  block_barrier();
  for (u32 peer = thread_id(); peer < args.ranks; peer += block_width()) {
    if (!await_count<Order::AcqRel>(args.watchdog, peer, args.arrivals + 8 * peer, args.ticket)) break;
  }
  block_barrier();
}
