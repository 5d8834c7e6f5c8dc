// The multicast algorithm: between two rank barriers, each rank has the NVSwitch reduce its part of all inputs, or
// write its part to all outputs, or both. Built only for the targets that have multimem.
#include "direct.h"
#include "multimem.h"

#ifdef HAS_MULTIMEM

struct MulticastArgs {
  CommonArgs common;
  // A multiple of 4.
  u64 bytes;
  // A multicast address if the kernel reduces, and otherwise the rank's own.
  Address source;
  Address target;
  Reduce reduce;
  u32 target_is_multicast;
  PeerCounters peers[MAX_RANKS];

  // For `Barriers`: nothing is prefetched, and the next launch starts only after the release.
  static constexpr Address prefetch_from = 0;
  static constexpr u32 prefetch_bytes = 0, prefetch_per_block = 0, launches_late = 1;
};

// Loads in flight for each thread.
constexpr u32 DEPTH = 4;

// `read(data, offset)` fills a u32 or a Vec16.
template <class Read>
DEVICE void move_part(const MulticastArgs& args, Read read) {
  const Stride<u64> stride = stride_over(whole_grid(), u64(0), args.bytes);
  for_each_group<DEPTH>(stride, [&](u64 at, auto present) {
    Vec16 data[DEPTH] = {};
    UNROLL
    for (u32 k = 0; k < DEPTH; ++k) {
      if (present(k)) read(data[k], at + k * stride.step);
    }
    if (!args.target_is_multicast) return store_group(args.target + at, stride.step, present, data);
    UNROLL
    for (u32 k = 0; k < DEPTH; ++k) {
      if (present(k)) multimem_store(args.target + at + k * stride.step, data[k]);
    }
  });
  for_each_leftover<u32>(whole_grid(), args.bytes, [&](u64 at) {
    u32 word;
    read(word, at);
    args.target_is_multicast ? multimem_store(args.target + at, word) : store(args.target + at, word);
  });
}

// Inputs are written, and outputs read, by each GPU's own addresses. So an alias fence lies on both sides of the work.
template <class Work>
DEVICE void between_fenced_barriers(const MulticastArgs& args, Work work) {
  const Barriers<MulticastArgs> barriers(args);
  if (!barriers.pass_first()) return;
  if (is_last_thread()) alias_fence();
  block_barrier();
  work();
  block_barrier();
  if (is_last_thread()) alias_fence();
  barriers.publish();
}

template <class T>
struct ReduceInSwitch {
  Address source;
  Reduce reduce;
  METHOD void operator()(Vec16& data, u64 at) const { data = multimem_load_reduce<T, Vec16>(source + at, reduce); }
  METHOD void operator()(u32& word, u64 at) const { word = multimem_load_reduce<T, u32>(source + at, reduce); }
};

struct ReadOwn {
  Address source;
  METHOD void operator()(Vec16& data, u64 at) const { data = load16(source + at); }
  METHOD void operator()(u32& word, u64 at) const { word = load_element<u32>(source + at); }
};

template <class T>
DEVICE void multicast_reduce(const MulticastArgs& args) {
  between_fenced_barriers(args, [&] {
    // Sums get code of their own, with no choice left in it. F32 has nothing else.
    if (__is_same(T, F32) || args.reduce == Reduce::Sum)
      return move_part(args, ReduceInSwitch<T>{args.source, Reduce::Sum});
    move_part(args, ReduceInSwitch<T>{args.source, args.reduce == Reduce::Min ? Reduce::Min : Reduce::Max});
  });
}

KERNEL(multicast_reduce_f32, MulticastArgs) { multicast_reduce<F32>(args); }
KERNEL(multicast_reduce_f16, MulticastArgs) { multicast_reduce<F16>(args); }
KERNEL(multicast_reduce_bf16, MulticastArgs) { multicast_reduce<Bf16>(args); }
KERNEL(multicast_reduce_i32, MulticastArgs) { multicast_reduce<I32>(args); }
KERNEL(multicast_gather, MulticastArgs) {
  between_fenced_barriers(args, [&] { move_part(args, ReadOwn{args.source}); });
}
#endif
