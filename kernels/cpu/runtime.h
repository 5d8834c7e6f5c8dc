// What a GPU driver would provide: finding a kernel by name, and running one block of it.
#pragma once
#include "types.h"

struct KernelEntry {
  KernelEntry(const char* name, u64 args_bytes, void (*body)(const void* args));
  const char* name;
  u64 args_bytes;
  void (*body)(const void* args);
  const KernelEntry* next;
};

struct RunningBlock {
  u32 id, count;
};
extern __thread RunningBlock running_block;

void share_core(u32 checks);

extern "C" {
// Null for an unknown name.
const KernelEntry* p2pbench_find_kernel(const char* name);
u64 p2pbench_args_bytes(const KernelEntry* kernel);
void p2pbench_run_block(const KernelEntry* kernel, const void* args, u32 block, u32 blocks);
}
