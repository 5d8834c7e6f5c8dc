// Running a kernel. A resident block is a thread of the host, on which the block's own threads take turns: each runs
// until it waits, in an order that changes, so a missing barrier shows.
#pragma once
#include <ucontext.h>

#include <memory>

#include "clock.h"
#include "module.h"
#include "store_buffer.h"

namespace standin {

struct Grid {
  u32 blocks, threads;
  // A programmatic dependent launch. It still runs after the kernel before, but each thread must wait for that one.
  bool dependent = false;
};

void queue_launch(void* stream, const Function& function, Grid grid, const void* args, u64 args_bytes);

struct Launch;

// A coroutine that runs a block's threads one after another. When one has to wait, the next fiber takes the rest.
struct Fiber {
  enum State { Free, Polling, AtBarrier } state = Free;
  u32 thread = 0;
  // The flags that it read last. Reading the same value again and again means that it is waiting.
  struct {
    Address at;
    u64 value;
  } polled[61] = {};
  u32 repeats = 0;
  Address last_remote_flag = 0;
  bool has_idled = false;
  // Whether the kernel before may still be running, as far as this thread knows.
  bool overlaps_previous = false;
  // Whether it has read a released flag, and not acquired since.
  bool owes_acquire = false;
  ucontext_t registers;
  std::unique_ptr<char[]> stack;
};

class Block {
 public:
  explicit Block(Launch& launch);
  // Takes the launch's blocks one at a time until none is left.
  void run_all();

  bool barrier(bool votes, bool mine);
  // The running thread waits for a word, which may be null, to change.
  void idle(const u64* word, u64 seen);
  void progress() { idle_rounds = 0; }
  [[noreturn]] void violate(const std::string& what) const;
  // Called wherever the running thread could use, or pass on, the data that a flag publishes.
  void require_acquired() const;

  Context& context;
  const u32 width;
  Fiber* fiber;
  StoreBuffer store_buffer;
  // Whether an alias fence has come since the block began, and a multicast address has been used since the last one.
  enum class Aliases { Unfenced, Fenced, Used } aliases = Aliases::Unfenced;
  // To each GPU and the host.
  const Path* const links = &path(context.gpu.number, 0);
  BlockClock clock;
  // True for the kernels that synchronise with the host, whose clock must be the host's.
  const bool keeps_real_time;
  // The bytes of data that it has read from, and written to, each other GPU and the host.
  u64 bytes_read[HOST + 1] = {}, bytes_written[HOST + 1] = {};

 private:
  static void fiber_main();
  void run_threads();
  void schedule();
  void resume(Fiber& next);
  void suspend(Fiber::State state);
  void open_barrier();
  void rest();

  Launch& launch;
  std::vector<Fiber> fibers;
  ucontext_t scheduler;
  u32 started = 0, arrived = 0, voters = 0, idle_rounds = 0;
  bool descending = false, all_so_far = true, all = true;
  const u64* awaited = nullptr;
  u64 awaited_value = 0;
};

extern thread_local Block* running;

// Waits for a random time now and then, on a machine with jitter.
void jitter();

}  // namespace standin
