// The interpreter of execution plans: each block runs its own program.
//
// As the format has it, only `nop` and `barrier` make a block's threads wait for each other. A thread whose wait has
// expired does no more work but still comes to every block barrier, so none is left waiting there.
#pragma once
#include "plan_move.h"
#include "plan_port.h"
#include "plan_switch.h"
#include "stamps.h"

struct PlanArgs {
  Watchdog watchdog;
  Address programs;
  u32 program_bytes;
  Reduce reduce;
  u32 rank;
  // Each block's share of `stamps`.
  u32 stamp_bytes;
  Address stamps;
  // From the buffers that the programs name to this launch's.
  u64 input_shift, output_shift;
  u64 scratch_half;
  // Whether the next launch has room to start beside this one, and beside those of other ranks on the device.
  u32 next_launch_fits, unused;
};

struct Progress {
  u64 launches;
  u32 iteration;
  // What this iteration adds to an offset in scratch memory.
  u64 scratch_offset;
};

DEVICE u64 count_of(const Counter& counter, Progress progress) {
  return counter.first + u64(progress.iteration) * counter.per_iteration + progress.launches * counter.per_launch;
}

template <Order order>
DEVICE void store_counts(const Signals& signals, Progress progress) {
  NO_UNROLL
  for (u32 lane = thread_id(); lane < signals.counters; lane += block_width()) {
    const Counter& counter = item<Counter>(signals, lane);
    store_flag<order>(counter.address, count_of(counter, progress));
  }
}

DEVICE void raise_counters(const Signals& signals, Progress progress) {
  if (signals.scope == Scope::System) return store_counts<Order::AcqRel>(signals, progress);
  if (signals.scope == Scope::Device && thread_id() < signals.counters) device_fence();
  store_counts<WITHOUT_NEW_DATA>(signals, progress);
}

template <Order order>
DEVICE bool await_counter(const Watchdog& watchdog, const Counter& counter, u64 count) {
  const Address first = counter.address, end = first + 8 * counter.slots;
  return await_flags<order>(watchdog, counter.peer, [&](auto load) {
    u64 sum = 0;
    NO_UNROLL
    for (Address slot = first; slot < end; slot += 8) sum += load(slot);
    // A semaphore's initial value can make the count negative.
    return static_cast<long long>(sum - count) >= 0;
  });
}

DEVICE bool await_counters(const Watchdog& watchdog, const Signals& signals, Progress progress) {
  NO_UNROLL
  for (u32 lane = thread_id(); lane < signals.counters; lane += block_width()) {
    const Counter& counter = item<Counter>(signals, lane);
    const u64 count = count_of(counter, progress) + (counter.tickets ? local_atomic_add(counter.tickets, 1) : 0);
    const bool came = signals.scope == Scope::System ? await_counter<Order::AcqRel>(watchdog, counter, count)
                                                     : await_counter<WITHOUT_NEW_DATA>(watchdog, counter, count);
    if (signals.scope == Scope::Device) device_fence();
    if (!came) return false;
  }
  return true;
}

// Blocks form groups in the order of their arrival, which is counted for ever.
DEVICE bool grid_barrier(const PlanArgs& args, const Barrier& barrier) {
  if (thread_id() != 0 || barrier.blocks == 1) return true;
  device_fence();
  const u64 earlier = local_atomic_add(barrier.arrivals, 1);
  const u64 full = earlier - earlier % barrier.blocks + barrier.blocks;
  const bool met = earlier + 1 == full || await_count<Order::Relaxed>(args.watchdog, args.rank, barrier.arrivals, full);
  device_fence();
  return met;
}

DEVICE u64 scratch_half_of(const PlanArgs& args, Progress progress) {
  return progress.launches % 2 ? args.scratch_half : 0;
}

DEVICE u32 packet_flag(Progress progress) { return u32(progress.launches) | 1u << 31; }

// Calls `work(shifts, bytes)` with this iteration's part of `bytes`, if there is any.
template <class Size = u32, class Work>
DEVICE void with_part(const PlanArgs& args, Progress progress, u64 bytes, u64 step, Work work) {
  const u64 offset = progress.iteration * step;
  if (offset >= bytes) return;
  const Size part = Size(bytes - offset < step ? bytes - offset : step);
  const u64 in_scratch = scratch_half_of(args, progress) + progress.scratch_offset;
  work(Shifts{args.input_shift + offset, args.output_shift + offset, in_scratch}, part);
}

template <class T, bool GENERAL>
DEVICE bool run_move(const PlanArgs& args, const Move& move, Progress progress) {
  const Kind kind = move.head.kind;
  if (kind == Kind::MoveLl8 || kind == Kind::MoveLl16) {
    const Shifts shifts{args.input_shift, args.output_shift, scratch_half_of(args, progress)};
    const u32 flag = packet_flag(progress);
    return kind == Kind::MoveLl8 ? move_packets<T, Ll8>(args.watchdog, move, shifts, args.reduce, flag)
                                 : move_packets<T, Ll16>(args.watchdog, move, shifts, args.reduce, flag);
  }
  with_part(args, progress, move.bytes, move.step, [&](const Shifts& shifts, u32 bytes) {
    if (kind == Kind::MoveVectors) return move_vectors<T, GENERAL>(move, shifts, bytes, args.reduce);
    move_words<T>(move, shifts, bytes, args.reduce);
  });
  return true;
}

#ifdef HAS_MULTIMEM
// Any other operation may reach the same memory by its usual address.
template <class T>
DEVICE bool run_switch(const PlanArgs& args, const Move& move, Progress progress) {
  bool came = true;
  alias_fence();
  if (move.head.kind == Kind::SwitchPackets) {
    came = broadcast_packets(args.watchdog, move, scratch_half_of(args, progress), packet_flag(progress));
  } else {
    with_part(args, progress, move.bytes, move.step,
              [&](const Shifts& shifts, u32 bytes) { broadcast_data<T>(move, shifts, bytes, args.reduce); });
  }
  alias_fence();
  return came;
}
#endif

// As with signals, thread k serves the k-th channel.
DEVICE bool post_requests(const PlanArgs& args, const Post& post, Progress progress) {
  NO_UNROLL
  for (u32 lane = thread_id(); lane < post.requests; lane += block_width()) {
    const Request& request = item<Request>(post, lane);
    Address from = 0, to = 0;
    u64 bytes = 0;
    with_part<u64>(args, progress, request.bytes, 4ull * request.step_words, [&](const Shifts& shifts, u64 part) {
      from = address_of({request.from, request.from_region, 0, 0}, shifts);
      to = address_of({request.to, request.to_region, 0, 0}, shifts);
      bytes = part;
    });
    const u64 count = count_of(request.signal, progress);
    if (!post_request(args.watchdog, args.rank, post, from, to, bytes, request.signal.address, count)) return false;
  }
  return true;
}

// False after a pipeline's last iteration.
DEVICE bool advance(Progress& progress, const Repeat& repeat) {
  progress.scratch_offset += repeat.scratch_step;
  if (progress.scratch_offset >= repeat.scratch_wrap) progress.scratch_offset -= repeat.scratch_wrap;
  if (++progress.iteration < repeat.iterations) return true;
  progress = {progress.launches, 0, 0};
  return false;
}

// Brings the whole program on chip in one trip to memory, where no acquire evicts it, and counts the launch.
DEVICE u64 fetch_program(const PlanArgs& args, Vec16* program) {
  const Address home = args.programs + u64(args.program_bytes) * block_id();
  NO_UNROLL
  for (u32 i = thread_id(); 16 * i < args.program_bytes; i += block_width()) program[i] = load16(home + 16 * i);
  block_barrier();
  const u64 launches = reinterpret_cast<const Preamble*>(program)->launches;
  if (thread_id() == 0) store(home, launches + 1);
  return launches;
}

template <class Instruction>
DEVICE const Instruction& as(const Head& head) {
  return reinterpret_cast<const Instruction&>(head);
}

// The GENERAL kernel also has port and switch channels, copies to several places, and tracing.
// A traced launch stamps its start and the end of each operation, which is when the whole block has finished it.
template <class T, bool GENERAL>
DEVICE void run_plan(const PlanArgs& args) {
  BLOCK_SHARED Vec16 program[MAX_PROGRAM_BYTES / 16];
  prefetch_arguments(args);
  wait_for_previous_launch();
  if (args.next_launch_fits) launch_dependents();
  Progress progress{fetch_program(args, program), 0, 0};
  const Address stamps = args.stamps + u64(args.stamp_bytes) * block_id();
  u32 stamped = 0;
  const bool traced = GENERAL && args.stamps;
  if (traced) note_clocks(stamps + CLOCKS_AT_START);
  if (traced) stamp(stamps, stamped++, fine_ticks());
  bool alive = true;
  for (u32 next = sizeof(Preamble);;) {
    const Head& head = *reinterpret_cast<const Head*>(reinterpret_cast<const char*>(program) + next);
    const Kind kind = head.kind;
    next += head.length;
    if (GENERAL && kind == Kind::Post) {
      alive = alive && post_requests(args, as<Post>(head), progress);
#ifdef HAS_MULTIMEM
    } else if (GENERAL && kind >= Kind::SwitchReduce) {
      alive = alive && run_switch<T>(args, as<Move>(head), progress);
#endif
    } else if (kind >= Kind::MoveVectors) {
      alive = alive && run_move<T, GENERAL>(args, as<Move>(head), progress);
    } else if (kind == Kind::SyncBlock) {
      block_barrier();
    } else if (kind == Kind::Raise) {
      if (alive) raise_counters(as<Signals>(head), progress);
    } else if (kind == Kind::Await) {
      alive = alive && await_counters(args.watchdog, as<Signals>(head), progress);
    } else if (kind == Kind::Barrier) {
      block_barrier();
      alive = alive && grid_barrier(args, as<Barrier>(head));
      block_barrier();
    } else if (kind == Kind::Repeat) {
      if (advance(progress, as<Repeat>(head))) next = as<Repeat>(head).start;
    } else {
      break;
    }
    if (traced && head.ends_operation) {
      block_barrier();
      stamp(stamps, stamped++, fine_ticks());
    }
  }
  if (traced) note_clocks(stamps + CLOCKS_AT_END);
}

#define PLAN_KERNELS(suffix, T)                                 \
  KERNEL(plan_##suffix, PlanArgs) { run_plan<T, false>(args); } \
  KERNEL(general_plan_##suffix, PlanArgs) { run_plan<T, true>(args); }
