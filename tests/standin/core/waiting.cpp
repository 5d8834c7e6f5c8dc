#include "waiting.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <random>
#include <thread>

#include "machine.h"

namespace standin {

u64 now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void sleep_ns(u64 ns) { std::this_thread::sleep_for(std::chrono::nanoseconds(ns)); }

u64 random_below(u64 limit) {
  static thread_local std::minstd_rand generator(now_ns());
  return (generator() >> 4) % limit;
}

static std::atomic<u32>& sleepers_on(const u64* word) {
  return machine().state->sleepers[reinterpret_cast<u64>(word) % 4096 / 8];
}

void futex_wait(const u64* word, u64 seen, u32 idle_rounds) {
  const timespec longest{0, 125000l << std::min(idle_rounds, 3u)};
  ++sleepers_on(word);
  if (__atomic_load_n(word, __ATOMIC_SEQ_CST) == seen) syscall(SYS_futex, word, FUTEX_WAIT, u32(seen), &longest);
  --sleepers_on(word);
}

void futex_wake(const u64* word) {
  if (sleepers_on(word) != 0) syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

}  // namespace standin
