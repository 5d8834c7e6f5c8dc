// Stands in for NCCL and RCCL. Ranks pass messages through shared host memory, so no link's fault touches them.
#pragma once
#include <map>

#include "link.h"
#include "stream.h"

namespace standin::ccl {

enum Result { SUCCESS, RUNTIME_ERROR, SYSTEM_ERROR, INTERNAL_ERROR, INVALID_ARGUMENT, INVALID_USAGE, IN_PROGRESS = 7 };

struct UniqueId {
  u64 pid, file, unused[14];
};
UniqueId make_id();

using Bytes = std::vector<char>;

// One message on its way out or in. Both ends must give the same label.
struct Message {
  int peer;
  std::string label;
  Bytes* data;
  u64 moved = 0;
  bool done = false;
};

struct SharedCommunicator;

struct Communicator : Object {
  Communicator(int rank, int ranks, bool blocking) : rank(rank), ranks(ranks), blocking(blocking) {}

  void join(const UniqueId& id);
  bool all_have_joined() const;
  // Refuses ranks that cannot work together.
  void check_members() const;
  // Returns when all have arrived, or the communicator is aborted.
  void exchange(std::vector<Message> sends, std::vector<Message> receives);
  // Moves the simulated clock on, as for a ring that carries this much over each link.
  void spend_time_on(double bus_bytes) const;

  Context& context = current();
  const int rank, ranks;
  const bool blocking;
  std::atomic<bool> aborted{false};
  // Work that is queued or captured holds a copy.
  std::shared_ptr<int> users = std::make_shared<int>();
  // What a non-blocking communicator still has to do. Only polling moves it on, so a caller that does not poll hangs.
  std::function<bool()> pending;
  int polls = 0, failure = SUCCESS;
  // The type and the scalar of each premultiplied sum that exists, by its number.
  std::map<u32, std::pair<u32, u64>> premultipliers;

 private:
  bool advance(Message& message, bool sending);
  SharedCommunicator* shared = nullptr;
};

// A live communicator that has nothing pending.
Communicator& ready(void* handle);

// Runs an entry point's body, logged under its name. Errors of the GPU's runtime become RUNTIME_ERROR.
int enter(const char* name, const std::function<int(const Faults&)>& body);
[[noreturn]] void fail(Result result, const std::string& why);
const char* last_error();

inline bool has(const Faults& faults, Effect effect) {
  for (const Fault* fault : faults) {
    if (fault->effect == effect) return true;
  }
  return false;
}

}  // namespace standin::ccl
