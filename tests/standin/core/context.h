// The GPUs that a runtime shows to this process, and each thread's current one.
#pragma once
#include <functional>
#include <mutex>

#include "machine.h"

namespace standin {

struct Stream;

// One GPU as this process uses it.
struct Context {
  explicit Context(const Gpu& gpu) : gpu(gpu) {}
  const Gpu& gpu;
  // An error in queued work, which every later call returns.
  std::atomic<int> failure{0};
  // AMD reads this from the environment as it starts.
  bool has_fine_grained_memory = true;
  // By the simulated clock, the end of the latest work that any of its streams has finished.
  std::atomic<double> finished_ns{0};
  std::mutex lock;
  std::vector<Stream*> streams;
  std::atomic<int> live_streams{0};
  // How many of each peer's allocations are open.
  std::map<int, u32> imports;
};

void start(Vendor vendor);
const std::vector<Context*>& visible(Vendor vendor);
Context& context_of(Vendor vendor, int device);

extern thread_local Context* current_context;
// It is a violation if the thread has chosen no GPU, although real HIP would silently use GPU 0.
Context& current();
// It is a violation unless `what` belongs to the current GPU.
void require_current(const Context& owner, const char* what);

// Runs an entry point's body, logged under its name, and gives its error code.
int call(const char* name, const std::function<void()>& body);

// What the opaque handles point to. None is ever freed, so a stale handle never aliases a live object.
struct Object {
  virtual ~Object() = default;
};
void register_handle(Object* object);
void unregister_handle(Object* object);
Object* find_handle(void* handle);

template <class T, class... Arguments>
T* create(Arguments&&... arguments) {
  T* object = new T(arguments...);
  register_handle(object);
  return object;
}

template <class T>
T& live(void* handle, const char* kind) {
  T* object = dynamic_cast<T*>(find_handle(handle));
  if (!object) violate(INVALID_HANDLE, std::string("no live ") + kind + " has this handle");
  return *object;
}

}  // namespace standin
