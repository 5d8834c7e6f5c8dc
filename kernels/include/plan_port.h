// A plan's port channels. The kernel posts requests, and a thread on the host carries them out with the copy engine.
#pragma once
#include "plan_move.h"

// The proxy's queue, in pinned host memory. Mirrored in src/rank/proxy/queue.rs.
constexpr u64 QUEUE_LENGTH = 256, ENTRY_BYTES = 64;
// Written by the proxy: all requests with a lower ticket have finished, and their entries are free.
constexpr u64 QUEUE_FINISHED = QUEUE_LENGTH * ENTRY_BYTES;
// The words of an entry. The last is one more than the ticket, and publishes the others.
enum EntryWord : u64 { FROM = 0, TO = 8, BYTES = 16, FLAG = 24, FLAG_VALUE = 32, FLUSH = 40, POSTED = 48 };
// Private words: the next ticket, and a copy of QUEUE_FINISHED that saves most trips to the host.
enum TicketWord : u64 { NEXT_TICKET = 0, KNOWN_FINISHED = 8 };

DEVICE bool await_finished(const Watchdog& watchdog, u32 rank, const Post& post, u64 count) {
  if (!await_count<Order::AcqRel>(watchdog, rank, post.queue + QUEUE_FINISHED, count)) return false;
  local_atomic_max(post.tickets + KNOWN_FINISHED, count);
  return true;
}

// Tickets put the requests of all blocks in one order, which is the order of the copies. False if the proxy is stuck.
DEVICE bool post_request(const Watchdog& watchdog, u32 rank, const Post& post, Address from, Address to, u64 bytes,
                         Address flag, u64 flag_value) {
  const u64 ticket = local_atomic_add(post.tickets + NEXT_TICKET, 1);
  if (ticket >= load_flag<Order::Relaxed>(post.tickets + KNOWN_FINISHED) + QUEUE_LENGTH) {
    // The proxy reports at least once in half a queue, and does not need this request for that.
    if (!await_finished(watchdog, rank, post, ticket - QUEUE_LENGTH / 2)) return false;
  }
  const Address entry = post.queue + ticket % QUEUE_LENGTH * ENTRY_BYTES;
  store(entry + FROM, from);
  store(entry + TO, to);
  store(entry + BYTES, bytes);
  store(entry + FLAG, flag);
  store(entry + FLAG_VALUE, flag_value);
  store(entry + FLUSH, u64(post.flush));
  // Also publishes the data that the copy will read.
  store_flag<Order::AcqRel>(entry + POSTED, ticket + 1);
  return !post.flush || await_finished(watchdog, rank, post, ticket + 1);
}
