// The machine that a test described, its faults, and the log and state that its processes share.
// tests/standin/machine.rs writes the description and reads the log.
#pragma once
#include <atomic>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "types.h"

namespace standin {

constexpr int MAX_GPUS = 32;
// In place of a GPU's number.
constexpr int HOST = MAX_GPUS, ANY_GPU = MAX_GPUS + 1;

enum class Vendor { Cuda, Hip };

// CUDA and HIP number these alike.
enum Code {
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  NOT_INITIALIZED = 3,
  INVALID_DEVICE_POINTER = 17,
  NO_DEVICE = 100,
  INVALID_DEVICE = 101,
  INVALID_IMAGE = 200,
  INVALID_CONTEXT = 201,
  NO_BINARY_FOR_GPU = 209,
  PEER_ACCESS_UNSUPPORTED = 217,
  INVALID_HANDLE = 400,
  ILLEGAL_STATE = 401,
  NOT_FOUND = 500,
  NOT_READY = 600,
  ILLEGAL_ADDRESS = 700,
  TOO_MANY_PEERS = 711,
  ALREADY_REGISTERED = 712,
  NOT_REGISTERED = 713,
  LAUNCH_FAILED = 719,
  NOT_PERMITTED = 800,
  NOT_SUPPORTED = 801,
  CAPTURE_UNSUPPORTED = 900,
  CAPTURE_INVALIDATED = 901,
};

// Thrown to end a call or a kernel with an error code.
struct ApiError {
  int code;
};

struct Gpu {
  int number;
  Vendor vendor;
  std::string architecture, pci, uuid, name;
  u64 memory_bytes, cache_bytes;
  u32 multiprocessors, block_width;
  bool integrated, slice, xgmi;
};

enum class Effect {
  Lost,
  WrongData,
  WrongWord,
  WrongFlags,
  Overtaken,
  Rate,
  Latency,
  Hang,
  Crash,
  Error,
  Blocks,
  LostFrom
};

struct Fault {
  int from, to;
  Effect effect;
  u64 amount, after, times;
  std::atomic<u64>* occasions;

  // Counts one occasion, and returns whether the fault applies to it. Hangs, crashes or throws if that is the effect;
  // the caller applies the other effects.
  bool fires() const;
};
using Faults = std::vector<const Fault*>;

enum Mechanism { IMPORT, COPY_ENGINE, KERNEL_READ, KERNEL_WRITE, MECHANISMS };

// A file that all of the machine's processes map.
struct SharedState {
  // tests/standin/machine.rs reads these first two.
  // Data, but not bare flags, by where it came from and where it went.
  std::atomic<u64> bytes_moved[HOST + 1][HOST + 1];
  // For each fault that has `after` or `times`, how many calls, copies or accesses it has matched.
  std::atomic<u64> occasions[4096];
  // A hash table of the flags that were stored with a release, by place and value.
  std::atomic<u64> released[4096];
  // A hash table of when flags arrive, by the simulated clock.
  struct Arrival {
    // A hash of the place and the value, XORed with `previous` so that a half-written entry matches nothing.
    u64 key;
    // The value that it replaced.
    u64 previous;
    double ns;
  } arrivals[1 << 18];
  // A stream's use of a path for copies, in the host's time.
  struct Claim {
    u32 stream;
    int from, to;
    u64 since_ns;
    std::atomic<u64> until_ns;
  };
  struct Process {
    std::atomic<int> pid;
    std::atomic<u64> used_bytes[MAX_GPUS];
    Claim claims[2 * MAX_GPUS];
  };
  std::atomic<u32> process_count;
  // How many threads are in `futex_wait`, by the word's offset in its page, which is the same in every process.
  std::atomic<u32> sleepers[512];
  Process processes[4096];
};

struct Machine {
  std::vector<Gpu> gpus;
  std::set<std::pair<int, int>> denied;
  u32 cuda_version, ccl_version, hip_version = 70253211;
  bool mps;
  // Whether its processes have an IMEX channel.
  bool imex;
  u32 most_peers;
  u64 jitter_ns;
  // By the direction of the data, which for an import is from the exporter.
  Faults on_link[MECHANISMS][MAX_GPUS + 1][MAX_GPUS + 1];
  // By the name of a call or a kernel.
  std::multimap<std::string, const Fault*, std::less<>> on_name;
  SharedState* state;
  SharedState::Process* process;
  int log;

  // Every process that has started on the machine, including those that have exited.
  std::vector<const SharedState::Process*> processes() const;
  bool can_access(const Gpu& user, const Gpu& owner) const;
  u64 free_bytes(const Gpu& gpu) const;
};

const Machine& machine();

// Logs a call or a kernel, and returns those of its faults that fire. `gpu` may be null.
Faults log_call(const char* name, const Gpu* gpu, const std::string& detail = "");
// The same without the log, for calls that are polled.
Faults faults_of(const char* name, const Gpu* gpu);

// Logs a violation of a real runtime's rules, which fails the test even if the program copes with the error.
void note_violation(const std::string& what);
[[noreturn]] void violate(int code, const std::string& what);
inline void require(bool holds, const char* violation) {
  if (!holds) violate(INVALID_VALUE, violation);
}

}  // namespace standin
