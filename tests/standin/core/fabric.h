// How fast healthy links are, and how copies that run together share them.
#pragma once
#include "machine.h"

namespace standin {

// Each end of a path uses a port: the GPU's PCIe slot, its NVSwitch links, its own memory, or its links to one peer.
enum Port { PCIE = MAX_GPUS, NVSWITCH, MEMORY, PORTS };

// From one GPU, or the host, to another.
struct Path {
  double gb_per_s, latency_ns;
  // The sender's port and the receiver's.
  int out, in;
};

// Takes the NVLinks from STANDIN_NVML, so that they are those that the stand-in NVML reports.
const Path& path(int from, int to);

// Notes that a stream has a copy queued on a path, until `drop_claims`.
void claim(u32 stream, int from, int to);
void drop_claims(u32 stream);
// How many streams, in all processes, share the busier port of a claimed path. Those that have finished since it was
// claimed still count: they ran first only because the host has few cores.
u32 sharers(u32 stream, int from, int to);

}  // namespace standin
