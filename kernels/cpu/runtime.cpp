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
// Two peers that sleep in turn would never meet again, so now and then a wait first spins for longer than a sleep
// lasts.
void share_core(u32 checks) {
  constexpr u32 SPINS = 8, YIELDS = 20000;
  constexpr u64 SLOW_YIELD_US = 500, CROWDED_US = 100000, LONG_SPIN_US = 100, BETWEEN_FAILED_SPINS_US = 1000;
  static __thread u64 crowded_until = 0, long_spin_end = 0, next_long_spin = 0;
  if (checks < SPINS) return;
  const u64 now = now_us();
  if (checks == SPINS) long_spin_end = now >= next_long_spin ? now + LONG_SPIN_US : 0;
  if (checks < YIELDS && now >= crowded_until) {
    sched_yield();
    const u64 after = now_us();
    if (after - now > SLOW_YIELD_US) crowded_until = after + CROWDED_US;
  } else if (now >= long_spin_end) {
    if (long_spin_end != 0) next_long_spin = long_spin_end + BETWEEN_FAILED_SPINS_US;
    const timespec pause{0, 20000};
    nanosleep(&pause, nullptr);
  }
}
