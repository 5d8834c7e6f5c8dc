#include "runtime.h"

#include <sched.h>
#include <string.h>
#include <time.h>

static const KernelEntry* kernels = nullptr;
__thread RunningBlock running_block;

KernelEntry::KernelEntry(const char* name, u64 args_bytes, void (*body)(const void*))
    : name(name), args_bytes(args_bytes), body(body), next(kernels) {
  kernels = this;
}

const KernelEntry* p2pbench_find_kernel(const char* name) {
  const KernelEntry* kernel = kernels;
  while (kernel && strcmp(kernel->name, name) != 0) kernel = kernel->next;
  return kernel;
}

u64 p2pbench_args_bytes(const KernelEntry* kernel) { return kernel->args_bytes; }

void p2pbench_run_block(const KernelEntry* kernel, const void* args, u32 block, u32 blocks) {
  running_block = {block, blocks};
  kernel->body(args);
}

static u64 now_us() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return u64(now.tv_sec) * 1000000 + u64(now.tv_nsec) / 1000;
}

// Spin, then yield, then sleep. Beside a busy process a yield loses a whole time slice, so after a slow one we sleep.
// Two peers that sleep in turn would never meet again, so now and then a wait first spins for longer than a nap lasts.
void share_core(u32 looks) {
  constexpr u32 SPINS = 8, YIELDS = 20000;
  constexpr u64 SLOW_YIELD_US = 500, CROWDED_US = 100000, LINGER_US = 100, BETWEEN_VAIN_LINGERS_US = 1000;
  static __thread u64 crowded_until = 0, linger_until = 0, next_linger = 0;
  if (looks < SPINS) return;
  const u64 now = now_us();
  if (looks == SPINS) linger_until = now >= next_linger ? now + LINGER_US : 0;
  if (looks < YIELDS && now >= crowded_until) {
    sched_yield();
    const u64 after = now_us();
    if (after - now > SLOW_YIELD_US) crowded_until = after + CROWDED_US;
  } else if (now >= linger_until) {
    if (linger_until != 0) next_linger = linger_until + BETWEEN_VAIN_LINGERS_US;
    const timespec nap{0, 20000};
    nanosleep(&nap, nullptr);
  }
}
