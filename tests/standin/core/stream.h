// Streams, events and graphs. A stream is a thread that works through a queue.
#pragma once
#include <condition_variable>
#include <deque>
#include <memory>

#include "context.h"

namespace standin {

// May throw an ApiError, which fails the context.
using Work = std::function<void()>;

struct Graph : Object {
  Context* context;
  std::vector<Work> work;
};
struct GraphInstance : Object {
  Context* context;
  std::shared_ptr<const std::vector<Work>> work;
};

struct Event : Object {
  Context& context = current();
  std::atomic<u64> recorded{0}, reached{0};
  std::atomic<double> time_ns{0};
};

struct Stream : Object {
  Stream();
  Context& context = current();
  const u32 number;

  // Queues the work, or adds it to the graph that is being captured. `on_queued` is called only in the first case.
  void push(Work work, const std::function<void()>& on_queued = [] {});
  void record(Event& event);
  bool is_idle();
  // Waits for what has been queued so far.
  void finish();
  void destroy();

  bool is_capturing() const { return capture != nullptr; }
  void begin_capture();
  Graph* end_capture();

 private:
  void serve();

  std::mutex lock;
  std::condition_variable has_work, has_finished;
  std::deque<Work> queue;
  u64 queued = 0, finished = 0;
  // By the simulated clock, when the queued work may begin.
  double start_ns = 0;
  bool destroyed = false;
  Graph* capture = nullptr;
};

// A live stream of the current GPU.
Stream& stream_of(void* handle);

// The current context, once its streams have done what they hold. Real runtimes may wait so whenever they allocate,
// free, map or load, and allow none of that during a capture.
Context& synchronized();

}  // namespace standin
