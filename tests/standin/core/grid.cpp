#include "grid.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "device.h"
#include "stream.h"
#include "waiting.h"

namespace standin {

thread_local Block* running = nullptr;

struct Launch {
  const Function& function;
  const u32 blocks, threads;
  const bool dependent;
  const void* args;
  const double start_ns = stream_ns + (dependent ? DEPENDENT_LAUNCH_NS : LAUNCH_NS);
  double end_ns = start_ns;
  PortTimes busy{};
  std::atomic<u64> next_block{0};
  std::mutex lock{};
  std::vector<std::thread> residents{};

  // Only as many blocks run at once as are sure to fit, so a grid that relies on more never finishes.
  void admit_another() {
    const Gpu& gpu = function.context.gpu;
    const std::lock_guard guard(lock);
    if (next_block >= blocks || residents.size() + 1 >= gpu.multiprocessors * (gpu.block_width / threads)) return;
    residents.emplace_back([this] { Block(*this).run_all(); });
  }

  void run() {
    Block(*this).run_all();
    std::unique_lock guard(lock);
    std::vector<std::thread> others = std::move(residents);
    next_block = blocks;
    guard.unlock();
    for (std::thread& other : others) other.join();
    stream_ns = std::max(end_ns, start_ns + busy.longest());
  }

  // By the simulated clock all blocks start together, and share the GPU's ports.
  void note_finished(const BlockClock& block) {
    const std::lock_guard guard(lock);
    end_ns = std::max(end_ns, block.done_ns());
    busy.add(block.busy);
  }
};

void queue_launch(void* handle, const Function& function, Grid grid, const void* args, u64 args_bytes) {
  const u32 blocks = grid.blocks, threads = grid.threads;
  Stream& stream = stream_of(handle);
  require_current(function.context, "a kernel");
  const Gpu& gpu = function.context.gpu;
  const std::string name = function.entry->name, shape = std::to_string(blocks) + "x" + std::to_string(threads);
  // HIP counts a grid in threads, in 32 bits.
  const bool too_many = gpu.vendor == Vendor::Hip ? u64(blocks) * threads >> 32 : blocks >> 31;
  if (blocks == 0 || threads == 0 || threads > gpu.block_width || too_many) {
    violate(INVALID_VALUE, "launched " + name + " as " + shape);
  }
  if (args_bytes != function.args_bytes) {
    violate(INVALID_VALUE, name + " takes " + std::to_string(function.args_bytes) + " bytes of arguments, not " +
                               std::to_string(args_bytes));
  }
  std::vector<u64> copied(args_bytes / 8 + 1);
  __builtin_memcpy(copied.data(), args, args_bytes);
  stream.push([&function, grid, shape, copied] {
    for (const Fault* fault : log_call(function.entry->name, &function.context.gpu, shape)) {
      if (fault->effect == Effect::Latency) stream_ns += fault->amount;
      if (fault->effect == Effect::Lost) return;
    }
    Launch{function, grid.blocks, grid.threads, grid.dependent, copied.data()}.run();
  });
}

void jitter() {
  if (machine().jitter_ns != 0 && random_below(4) == 0) sleep_ns(random_below(machine().jitter_ns));
}

static bool is_named(const Launch& launch, const char* name) { return !strcmp(launch.function.entry->name, name); }

Block::Block(Launch& launch)
    : context(launch.function.context),
      width(launch.threads),
      store_buffer(width),
      keeps_real_time(is_named(launch, "mark") || is_named(launch, "gate")),
      launch(launch),
      fibers(width) {}

void Block::run_all() {
  running = this;
  for (u64 block; !context.failure && (block = launch.next_block++) < launch.blocks;) {
    running_block = {u32(block), launch.blocks};
    started = 0;
    aliases = Aliases::Unfenced;
    clock = BlockClock(launch.start_ns);
    descending = random_below(2);
    if (block < context.gpu.multiprocessors) jitter();
    if (width == 1) {
      fiber = &fibers[0];
      run_threads();
    } else {
      schedule();
    }
    store_buffer.commit_all();
    close_windows();
    launch.note_finished(clock);
  }
  store_buffer.commit_late(true);
  for (int other = 0; other <= HOST; ++other) {
    if (bytes_read[other]) machine().state->bytes_moved[other][context.gpu.number] += bytes_read[other];
    if (bytes_written[other]) machine().state->bytes_moved[context.gpu.number][other] += bytes_written[other];
  }
}

void Block::run_threads() {
  try {
    while (started < width) {
      fiber->thread = descending ? width - ++started : started++;
      fiber->overlaps_previous = launch.dependent;
      close_windows();
      launch.function.entry->body(launch.args);
      // The next launch would otherwise wait only for this one, and not for the one before.
      if (fiber->overlaps_previous) violate("ended without waiting for the previous launch");
      require_acquired();
      progress();
    }
  } catch (ApiError error) {
    context.failure = error.code;
  }
}

void Block::fiber_main() {
  for (Block& block = *running;; block.suspend(Fiber::Free)) block.run_threads();
}

void Block::resume(Fiber& next) {
  constexpr size_t STACK_BYTES = 96 << 10;
  fiber = &next;
  close_windows();
  if (!next.stack) {
    next.stack.reset(new char[STACK_BYTES]);
    getcontext(&next.registers);
    next.registers.uc_stack = {next.stack.get(), 0, STACK_BYTES};
    makecontext(&next.registers, fiber_main, 0);
  }
  swapcontext(&scheduler, &fiber->registers);
}

void Block::suspend(Fiber::State state) {
  fiber->state = state;
  swapcontext(&fiber->registers, &scheduler);
}

void Block::schedule() {
  for (u32 next = 0; started < width && !context.failure;) resume(fibers[next++]);
  const auto any = [&](Fiber::State state) {
    return std::any_of(fibers.begin(), fibers.end(), [&](const Fiber& fiber) { return fiber.state == state; });
  };
  while (!context.failure) {
    if (any(Fiber::Polling)) {
      rest();
    } else if (arrived != 0) {
      open_barrier();
    } else {
      return;
    }
    for (u32 i = 0, first = random_below(width); i < width && !context.failure; ++i) {
      if (Fiber& next = fibers[(first + i) % width]; next.state == Fiber::Polling) resume(next);
    }
  }
}

void Block::open_barrier() {
  if (arrived != width || voters % width != 0) {
    note_violation(std::string("the threads of ") + launch.function.entry->name + " did not all reach one barrier");
    context.failure = LAUNCH_FAILED;
  }
  store_buffer.share();
  all = all_so_far;
  all_so_far = true;
  arrived = voters = 0;
  for (Fiber& waiting : fibers) waiting.state = Fiber::Polling;
  progress();
}

bool Block::barrier(bool votes, bool mine) {
  require_acquired();
  if (width == 1) return mine;
  ++arrived;
  voters += votes;
  all_so_far &= mine;
  suspend(Fiber::AtBarrier);
  return all;
}

void Block::rest() {
  launch.admit_another();
  // Another thread may have written the word since it was read, so the first round does not sleep.
  if (idle_rounds++ == 0 && width > 1) return;
  if (awaited) {
    futex_wait(awaited, awaited_value, idle_rounds - 1);
  } else {
    sleep_ns(50000);
  }
}

void Block::idle(const u64* word, u64 seen) {
  awaited = word;
  awaited_value = seen;
  fiber->has_idled = true;
  if (width > 1) return suspend(Fiber::Polling);
  rest();
  if (context.failure) throw ApiError{context.failure};
}

void Block::require_acquired() const {
  // A plan says itself which waits are relaxed, and such a wait may see a later signal that was released.
  if (!fiber->owes_acquire || strstr(launch.function.entry->name, "plan_")) return;
  violate("read a released flag and went on without an acquire");
}

void Block::violate(const std::string& what) const {
  standin::violate(ILLEGAL_ADDRESS, std::string(launch.function.entry->name) + " " + what);
}

}  // namespace standin
