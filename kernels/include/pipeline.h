// The staged and ring algorithms: data passes in chunks through mailboxes, with one rank barrier for each step.
//
// The host lists a rank's moves. In step s, a move of lag k works on the block's chunk s - k: it reads what peers wrote
// to mailboxes in step s - 1, and writes what they read in step s + 1. So all stages of a collective run at once, and a
// link is busy in both directions.
#pragma once
#include "launch.h"
#include "rank_barrier.h"
#include "transfer.h"

// Moves of lag 0 read no mailbox, and may run before the wait for the step before. A peer may then still be reading
// what was written two steps ago, so a mailbox has three slots.
constexpr u32 SLOTS = 3;
constexpr u32 MAX_MOVES = 2 * MAX_RANKS, MAX_OPERANDS = 6 * MAX_RANKS;

// Reduces its sources, or copies the only one, into all of its targets.
struct ChunkMove {
  u64 bytes;
  // Bit i is set if operand i is a mailbox. The others are the rank's own buffers.
  u32 mailboxes;
  unsigned char lag, first_operand, sources, targets;
};

// A run of moves, which ends before move `end`. The block divides into groups of threads, which take different moves.
struct Phase {
  u32 end, threads_per_move;
};

struct PipelineArgs {
  CommonArgs common;
  // The most chunks, and the greatest lag, of any move on any rank.
  u32 chunks, greatest_lag;
  u32 chunk_bytes;
  Reduce reduce;
  u32 peer_count, unused;
  // The first runs before the wait.
  Phase phases[3];
  PeerCounters peers[MAX_RANKS];
  ChunkMove moves[MAX_MOVES];
  Address operands[MAX_OPERANDS];
};

template <class T>
DEVICE void run_chunk_move(const PipelineArgs& args, const ChunkMove& move, Threads threads, u32 step, u32 slot) {
  if (step < move.lag) return;
  const u64 at = (u64(step - move.lag) * block_count() + block_id()) * args.chunk_bytes;
  if (at >= move.bytes) return;
  const u32 bytes = move.bytes - at < args.chunk_bytes ? u32(move.bytes - at) : args.chunk_bytes;
  const u32 written = (block_id() * SLOTS + slot) * args.chunk_bytes;
  const u32 read = (block_id() * SLOTS + (slot == 0 ? SLOTS : slot) - 1) * args.chunk_bytes;
  const auto operand = [&](u32 i, u32 in_mailbox) {
    return args.operands[move.first_operand + i] + (move.mailboxes >> i & 1 ? in_mailbox : at);
  };
  const auto source = [&](u32 i) { return operand(i, read); };
  const auto target = [&](u32 i) { return operand(move.sources + i, written); };
  if (move.sources == 1) {
    return copy_range(threads, bytes, source(0), move.targets, target);
  }
  if (move.sources == 2) {
    reduce_vectors<T, 2, 2>(stride_over(threads, 0u, bytes), args.reduce, 2, source, move.targets, target);
  } else {
    reduce_vectors<T, MAX_RANKS>(stride_over(threads, 0u, bytes), args.reduce, move.sources, source, move.targets,
                                 target);
  }
  reduce_leftover<T>(threads, bytes, args.reduce, move.sources, source, move.targets, target);
}

template <class T>
DEVICE void run_phase(const PipelineArgs& args, u32 first, Phase phase, u32 step, u32 slot) {
  if (first == phase.end) return;
  const u32 width = phase.threads_per_move < block_width() ? phase.threads_per_move : block_width();
  const u32 groups = block_width() / width, group = thread_id() / width;
  NO_UNROLL
  for (u32 i = first + group; group < groups && i < phase.end; i += groups) {
    run_chunk_move<T>(args, args.moves[i], {thread_id() - group * width, width}, step, slot);
  }
}

// A launch's last step only reads mailboxes, and the next launch's first only writes them. The two count as one step.
template <class T>
DEVICE void run_pipeline(const PipelineArgs& args) {
  const CommonArgs& common = args.common;
  const u32 last_step = (args.chunks - block_id() - 1) / block_count() + args.greatest_lag;
  const RankBarrier barrier(args.peers, args.peer_count);
  const Address stamp = begin_launch(args);
  const Address step_count = common.steps + 8 * block_id();
  const u64 earlier = load<u64>(step_count);
  stamp_operation(stamp);
  u32 slot = u32(earlier % SLOTS);
  NO_UNROLL
  for (u32 step = 0;; ++step) {
    NO_UNROLL
    for (u32 phase = 0; phase < 3; ++phase) {
      if (phase == 1 && step > 0 && !block_all(barrier.wait_past<Order::AcqRel>(common.watchdog, earlier + step - 1)))
        return;
      run_phase<T>(args, phase == 0 ? 0 : args.phases[phase - 1].end, args.phases[phase], step, slot);
    }
    if (step == last_step) break;
    block_barrier();
    barrier.signal<Order::AcqRel>(earlier + step + 1);
    slot = slot + 1 == SLOTS ? 0 : slot + 1;
  }
  if (is_last_thread()) store(step_count, earlier + last_step);
}
