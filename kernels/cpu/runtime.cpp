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
void share_core(u32 looks) {
  constexpr u32 SPINS = 8, YIELDS = 20000;
  constexpr u64 SLOW_YIELD_US = 500, CROWDED_US = 20000;
  static __thread u64 crowded_until = 0;
  if (looks < SPINS) return;
  const u64 before = now_us();
  if (looks < YIELDS && before >= crowded_until) {
    sched_yield();
    const u64 after = now_us();
    if (after - before > SLOW_YIELD_US) crowded_until = after + CROWDED_US;
  } else {
    const timespec nap{0, 20000};
    nanosleep(&nap, nullptr);
  }
}
