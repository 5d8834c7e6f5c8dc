// Our collectives once more, for `--trace`. The algorithms are the same source, compiled against waits that stamp.
//
// A block's first thread stamps the start, both ends of each of its waits, and the end. These are modules of their own,
// so the kernels that are measured hold none of this.
#pragma once
#include "launch.h"
#include "stamps.h"

// Each block has a log, and `CommonArgs::stamp` is the first. Mirrored in src/collective/own/tracing.rs.
constexpr u64 LOG_BYTES = 4096;
// The first word is left to `stamp_operation`. The count is of the stamps before the last, stored or not.
enum LogWord : u64 { LOG_COUNT = 8, LOG_STAMPS = 16 };
constexpr u32 LAST_STAMP = (LOG_BYTES - LOG_STAMPS - FIRST_STAMP) / 8 - 1;

// The algorithms' inline functions differ from those of other modules, and so need other names.
namespace traced {

struct Log {
  Address stamps;
  u32 count;
};

#if defined(__CUDA__) || defined(__HIP__)
DEVICE Log& block_log() {
  BLOCK_SHARED Log log;
  return log;
}
#else
// One for all modules, since the linker merges their inline functions.
inline thread_local Log log_of_thread;
DEVICE Log& block_log() { return log_of_thread; }
#endif

// With `again`, it replaces the end of the last wait.
DEVICE void log_time(bool again = false) {
  if (thread_id() != 0) return;
  Log& log = block_log();
  if (again && log.count == 1) return;
  const u32 index = again ? log.count - 1 : log.count++;
  if (index < LAST_STAMP) stamp(log.stamps, index, fine_ticks());
}

template <class Wait>
DEVICE bool logged(Wait wait) {
  log_time();
  const bool came = wait();
  log_time();
  return came;
}

template <Order order, class... Arguments>
DEVICE bool logged_await_flags(const Arguments&... arguments) {
  return logged([&] { return await_flags<order>(arguments...); });
}

template <Order order, class... Arguments>
DEVICE bool logged_await_count(const Arguments&... arguments) {
  return logged([&] { return await_count<order>(arguments...); });
}

// A vote follows a wait that several threads share, which so lasts until all of them are done.
DEVICE bool logged_block_all(bool mine) {
  const bool all = block_all(mine);
  log_time(true);
  return all;
}

template <class Algorithm>
DEVICE void run_logged(const CommonArgs& common, Algorithm algorithm) {
  wait_for_previous_launch();
  const Address start = common.stamp + LOG_BYTES * block_id(), stamps = start + LOG_STAMPS;
  if (thread_id() == 0) block_log() = {stamps, 0};
  note_clocks(stamps + CLOCKS_AT_START);
  block_barrier();
  log_time();
  algorithm();
  block_barrier();
  if (thread_id() != 0) return;
  const Log log = block_log();
  stamp(log.stamps, log.count < LAST_STAMP ? log.count : LAST_STAMP, fine_ticks());
  store(log.stamps - LOG_STAMPS + LOG_COUNT, u64(log.count));
  note_clocks(log.stamps + CLOCKS_AT_END);
}

#define await_flags logged_await_flags
#define await_count logged_await_count
#define block_all logged_block_all
#define spin_until(...) logged([&] { return spin_until(__VA_ARGS__); })
#define spin_until_all(...) logged([&] { return spin_until_all(__VA_ARGS__); })

}  // namespace traced

// The traced form of the kernel `name`, whose body calls the function after `Args`.
#define TRACED_KERNEL(name, Args, ...)                   \
  KERNEL(name##_traced, Args) {                          \
    run_logged(args.common, [&] { __VA_ARGS__(args); }); \
  }
