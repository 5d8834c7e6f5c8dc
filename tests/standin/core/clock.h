// The simulated clock. A GPU's time passes by what its work would take on real hardware, however long the host needs to
// do that work. A flag carries the time of its arrival, and whoever reads it moves on to that time.
#pragma once
#include <algorithm>

#include "fabric.h"

namespace standin {

constexpr double LAUNCH_NS = 2000, DEPENDENT_LAUNCH_NS = 800, COPY_START_NS = 100;
constexpr double FLAG_STORE_NS = 10, RELEASE_NS = 300, CLOCK_READ_NS = 4;

// The time of the stream that this thread serves.
extern thread_local double stream_ns;

// What faults add to one crossing of a link.
struct Slowdown {
  double latency_ns = 0;
  // The minimum time that the bytes take.
  double transfer_ns = 0;
};

// How long each port of a GPU is busy, in each direction.
struct PortTimes {
  double out[PORTS] = {}, in[PORTS] = {};

  void add(const PortTimes& more) {
    for (int port = 0; port < PORTS; ++port) {
      out[port] += more.out[port];
      in[port] += more.in[port];
    }
  }
  double longest() const { return std::max(*std::max_element(out, out + PORTS), *std::max_element(in, in + PORTS)); }
};

// One block's time. Its data accesses are asynchronous, and queue at each port. A flag leaves once they have drained.
class BlockClock {
 public:
  explicit BlockClock(double ns = 0) : now_ns(ns), drained_ns(ns) {}

  void send(const Path& path, u64 bytes, const Slowdown& slow = {}) {
    occupy(busy.out[path.out], free_at.out[path.out], path, bytes, slow);
  }
  void receive(const Path& path, u64 bytes, const Slowdown& slow = {}) {
    occupy(busy.in[path.in], free_at.in[path.in], path, bytes, slow);
  }
  void advance_to(double ns) { now_ns = std::max(now_ns, ns); }
  double done_ns() const { return std::max(now_ns, drained_ns); }

  double now_ns;
  PortTimes busy;

 private:
  void occupy(double& total, double& until, const Path& path, u64 bytes, const Slowdown& slow) {
    const double ns = std::max(bytes / path.gb_per_s, slow.transfer_ns);
    total += ns;
    until = std::max(until, now_ns) + ns;
    drained_ns = std::max(drained_ns, until);
  }

  PortTimes free_at;
  double drained_ns;
};

}  // namespace standin
