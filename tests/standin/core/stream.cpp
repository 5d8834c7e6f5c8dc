#include "stream.h"

#include <sys/prctl.h>

#include <algorithm>
#include <thread>

#include "clock.h"

namespace standin {

thread_local double stream_ns = 0;
static thread_local u32 captures_of_thread = 0;
static std::atomic<u32> stream_count{0};

static int hardware_queues(Vendor vendor) {
  const char* chosen = getenv(vendor == Vendor::Cuda ? "CUDA_DEVICE_MAX_CONNECTIONS" : "GPU_MAX_HW_QUEUES");
  return chosen ? atoi(chosen) : vendor == Vendor::Cuda ? 8 : 4;
}

Stream::Stream() : number(++stream_count) {
  if (++context.live_streams > hardware_queues(context.gpu.vendor)) {
    note_violation("two streams share a hardware queue, where they take turns");
  }
  const std::lock_guard guard(context.lock);
  context.streams.push_back(this);
  std::thread([this] { serve(); }).detach();
}

void Stream::serve() {
  prctl(PR_SET_TIMERSLACK, 1000);
  std::unique_lock guard(lock);
  for (;;) {
    has_work.wait(guard, [&] { return destroyed || !queue.empty(); });
    if (queue.empty()) return;
    Work work = std::move(queue.front());
    queue.pop_front();
    stream_ns = std::max(stream_ns, start_ns);
    guard.unlock();
    try {
      if (!context.failure) work();
    } catch (ApiError error) {
      context.failure = error.code;
    }
    work = nullptr;
    guard.lock();
    if (++finished == queued) {
      drop_claims(number);
      context.finished_ns = std::max(context.finished_ns.load(), stream_ns);
    }
    has_finished.notify_all();
  }
}

void Stream::push(Work work, const std::function<void()>& on_queued) {
  if (capture) return capture->work.push_back(std::move(work));
  const std::lock_guard guard(lock);
  if (finished == queued) start_ns = context.finished_ns;
  on_queued();
  queue.push_back(std::move(work));
  ++queued;
  has_work.notify_one();
}

void Stream::record(Event& event) {
  require_current(event.context, "an event");
  // In a graph an event only orders work, and takes no time stamp.
  if (capture) return void(event.recorded = 0);
  static std::atomic<u64> records{0};
  push([&event, record = event.recorded = ++records] {
    event.time_ns = stream_ns;
    event.reached = record;
  });
}

bool Stream::is_idle() {
  if (capture) violate(CAPTURE_UNSUPPORTED, "queried a stream during its capture");
  const std::lock_guard guard(lock);
  if (context.failure) throw ApiError{context.failure};
  return finished == queued;
}

void Stream::finish() {
  std::unique_lock guard(lock);
  has_finished.wait(guard, [&, target = queued] { return finished >= target; });
}

// What it holds still runs, as on a GPU.
void Stream::destroy() {
  unregister_handle(this);
  --context.live_streams;
  const std::lock_guard guard(lock);
  destroyed = true;
  has_work.notify_one();
}

void Stream::begin_capture() {
  if (capture) violate(ILLEGAL_STATE, "began a capture twice");
  capture = create<Graph>();
  capture->context = &context;
  ++captures_of_thread;
}

Graph* Stream::end_capture() {
  if (!capture || captures_of_thread == 0) violate(ILLEGAL_STATE, "ended a capture that this thread had not begun");
  --captures_of_thread;
  Graph* graph = capture;
  capture = nullptr;
  return graph;
}

Stream& stream_of(void* handle) {
  Stream& stream = live<Stream>(handle, "stream");
  require_current(stream.context, "a stream");
  return stream;
}

Context& synchronized() {
  Context& context = current();
  if (captures_of_thread != 0) violate(CAPTURE_UNSUPPORTED, "allocated, freed, mapped or loaded during a capture");
  std::unique_lock guard(context.lock);
  const std::vector<Stream*> streams = context.streams;
  guard.unlock();
  for (Stream* stream : streams) stream->finish();
  return current();
}

}  // namespace standin
