// Can any kernel cross PCIe as fast as the copy engine? Tries access widths, loads in flight and Hopper's bulk copy.
// Build: nvcc -O3 -arch=sm_90 pcie_copy.cu -o pcie_copy
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

using u64 = unsigned long long;
constexpr u64 BYTES = 256 << 20;
constexpr unsigned STAGES = 4, MAX_POLLS = 1 << 20;

static void check(cudaError_t error) {
  if (!error) return;
  printf("%s\n", cudaGetErrorString(error));
  exit(1);
}

template <class Word, int IN_FLIGHT>
__global__ void by_threads(char* to, const char* from) {
  const u64 tile = IN_FLIGHT * blockDim.x;
  for (u64 at = blockIdx.x * tile + threadIdx.x; at < BYTES / sizeof(Word); at += gridDim.x * tile) {
    Word words[IN_FLIGHT];
    for (int k = 0; k < IN_FLIGHT; ++k) words[k] = ((const Word*)from)[at + k * blockDim.x];
    for (int k = 0; k < IN_FLIGHT; ++k) ((Word*)to)[at + k * blockDim.x] = words[k];
  }
}

// One thread moves chunks through shared memory, storing each two turns after it was asked for.
__global__ void in_bulk(char* to, const char* from, unsigned chunk) {
  extern __shared__ __align__(128) char staged[];
  __shared__ u64 arrivals[STAGES];
  const unsigned stages = __cvta_generic_to_shared(staged), barriers = __cvta_generic_to_shared(arrivals);
  for (unsigned k = 0; k < STAGES; ++k) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(barriers + 8 * k));
  asm volatile("fence.proxy.async;");
  const u64 turns = (BYTES / chunk - blockIdx.x + gridDim.x - 1) / gridDim.x;
  const auto offset = [&](u64 turn) { return (blockIdx.x + turn * gridDim.x) * chunk; };
  for (u64 turn = 0; turn < turns + 2; ++turn) {
    if (const unsigned k = turn % STAGES; turn < turns) {
      asm volatile("cp.async.bulk.wait_group.read 1;");
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barriers + 8 * k), "r"(chunk));
      asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                   ::"r"(stages + k * chunk), "l"(from + offset(turn)), "r"(chunk), "r"(barriers + 8 * k) : "memory");
    }
    if (turn < 2) continue;
    const unsigned k = (turn - 2) % STAGES, phase = (turn - 2) / STAGES % 2;
    for (unsigned polls = 0, arrived = 0; !arrived; ++polls) {
      if (polls == MAX_POLLS) return;
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(arrived) : "r"(barriers + 8 * k), "r"(phase) : "memory");
    }
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                 ::"l"(to + offset(turn - 2)), "r"(stages + k * chunk), "r"(chunk) : "memory");
    asm volatile("cp.async.bulk.commit_group;");
  }
  asm volatile("cp.async.bulk.wait_group 0;");
}

static char *on_host, *on_device;
static std::vector<char> data(BYTES), result(BYTES);

// The median of five copies in each direction, the last of them verified.
template <class Copy>
static void measure(const char* name, Copy copy) {
  cudaEvent_t start, end;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&end));
  printf("%-24s", name);
  for (auto [to, from] : {std::pair{on_device, on_host}, std::pair{on_host, on_device}}) {
    check(cudaMemcpy(from, data.data(), BYTES, cudaMemcpyDefault));
    check(cudaMemset(to, 0, BYTES));
    float ms[5];
    for (float& time : ms) {
      check(cudaEventRecord(start));
      copy(to, from);
      check(cudaEventRecord(end));
      check(cudaEventSynchronize(end));
      check(cudaEventElapsedTime(&time, start, end));
    }
    check(cudaMemcpy(result.data(), to, BYTES, cudaMemcpyDefault));
    std::sort(ms, ms + 5);
    result == data ? printf("%10.1f", BYTES / 1e6 / ms[2]) : printf("%10s", "WRONG");
  }
  printf("\n");
}

int main() {
  check(cudaMallocHost(&on_host, BYTES));
  check(cudaMalloc(&on_device, BYTES));
  check(cudaFuncSetAttribute(in_bulk, cudaFuncAttributeMaxDynamicSharedMemorySize, STAGES << 15));
  for (u64 i = 0; i < BYTES; ++i) data[i] = i * 0x9E3779B97F4A7C15ull >> 56 | 1;
  printf("%-24s%10s%10s\n", "GB/s", "to device", "to host");
  measure("copy engine", [](char* to, char* from) { check(cudaMemcpyAsync(to, from, BYTES, cudaMemcpyDefault)); });
  measure("4 bytes", [](char* to, char* from) { by_threads<unsigned, 1><<<128, 1024>>>(to, from); });
  measure("8 bytes", [](char* to, char* from) { by_threads<u64, 1><<<128, 1024>>>(to, from); });
  measure("16 bytes", [](char* to, char* from) { by_threads<uint4, 1><<<16, 1024>>>(to, from); });
  measure("16 bytes, 8 in flight", [](char* to, char* from) { by_threads<uint4, 8><<<128, 512>>>(to, from); });
  measure("bulk, 2 KiB", [](char* to, char* from) { in_bulk<<<128, 1, STAGES << 11>>>(to, from, 1 << 11); });
  measure("bulk, 32 KiB", [](char* to, char* from) { in_bulk<<<16, 1, STAGES << 15>>>(to, from, 1 << 15); });
}
