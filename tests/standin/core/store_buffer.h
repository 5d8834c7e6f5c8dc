// Buffers a block's plain stores to a peer or the host. They become visible at a release that is ordered after them,
// when the block ends, or when the buffer is full. So a flag that is not released overtakes its data.
#pragma once
#include <bitset>
#include <cstring>
#include <vector>

#include "types.h"
#include "waiting.h"

namespace standin {

class StoreBuffer {
 public:
  struct Store {
    char* to;
    u32 bytes;
    char data[16];
  };

  explicit StoreBuffer(u32 width) : of_thread(width) {}

  void hold(u32 thread, const Store& store) {
    if (++count > CAPACITY) commit_all();
    lines[line_of(store.to)] = true;
    of_thread[thread].push_back(store);
  }

  // The block has met at a barrier, so a release by any thread now covers them.
  void share() {
    for (Stores& stores : of_thread) {
      shared.insert(shared.end(), stores.begin(), stores.end());
      stores.clear();
    }
  }

  void release(u32 thread) {
    commit(shared);
    commit(of_thread[thread]);
  }

  // Accesses to one place keep their order.
  void before_access(const char* at) {
    if (count != 0 && lines[line_of(at)]) commit_all();
  }

  void commit_all() {
    if (count == 0) return;
    share();
    commit(shared);
    lines.reset();
    count = 0;
  }

  // For a link that reorders: the store becomes visible only at the first store after the next flag, released or not.
  void hold_late(const Store& store) {
    if (flag_has_passed) commit_late(false);
    late.push_back(store);
  }

  void pass_flag() { flag_has_passed = !late.empty(); }

  void commit_late(bool kernel_ends) {
    if (kernel_ends && flag_has_passed) sleep_ns(5000000);
    commit(late);
    flag_has_passed = false;
  }

 private:
  using Stores = std::vector<Store>;
  static constexpr u32 CAPACITY = 2048, LINES = 16381;

  static u32 line_of(const char* at) { return reinterpret_cast<u64>(at) / 16 % LINES; }

  static void commit(Stores& stores) {
    for (const Store& store : stores) memcpy(store.to, store.data, store.bytes);
    stores.clear();
  }

  std::vector<Stores> of_thread;
  Stores shared, late;
  std::bitset<LINES> lines;
  u32 count = 0;
  bool flag_has_passed = false;
};

}  // namespace standin
