#include "fabric.h"

#include <signal.h>

#include <algorithm>
#include <mutex>
#include <sstream>

#include "waiting.h"

namespace standin {
namespace {

// What a large copy reaches, as opposed to the nominal rate.
constexpr double PCIE4_GB_PER_S = 25, NVLINK_GB_PER_S = 370.0 / 18, XGMI_GB_PER_S = 37, MEMORY_GB_PER_S = 2000;

// By a GPU's address, how many of its NVLinks lead to each other address, or to `switch`.
using NvLinks = std::map<std::string, std::map<std::string, int>>;

NvLinks read_nvlinks() {
  NvLinks links;
  const char* text = getenv("STANDIN_NVML");
  std::istringstream lines(text ? text : "");
  for (std::string line, address, end; std::getline(lines, line);) {
    std::istringstream words(line);
    for (words >> address; words >> end;) ++links[address][end == "asleep" || end == "hidden" ? "switch" : end];
  }
  return links;
}

Path find_path(int from, int to, NvLinks& nvlinks) {
  if (from == HOST || to == HOST) return {PCIE4_GB_PER_S, 600, PCIE, PCIE};
  if (from == to) return {MEMORY_GB_PER_S, 300, MEMORY, MEMORY};
  const Gpu &sender = machine().gpus[from], &receiver = machine().gpus[to];
  if (const int links = std::min(nvlinks[sender.pci]["switch"], nvlinks[receiver.pci]["switch"])) {
    return {links * NVLINK_GB_PER_S, 800, NVSWITCH, NVSWITCH};
  }
  if (const int links = nvlinks[sender.pci][receiver.pci]) return {links * NVLINK_GB_PER_S, 650, to, from};
  if (sender.xgmi && receiver.xgmi) return {XGMI_GB_PER_S, 900, to, from};
  return {PCIE4_GB_PER_S, 1200, PCIE, PCIE};
}

std::mutex& lock = *new std::mutex;
constexpr u64 STILL_HELD = ~0ull;

SharedState::Claim* held_claim(u32 stream, int from, int to) {
  for (SharedState::Claim& claim : machine().process->claims) {
    if (claim.until_ns == STILL_HELD && claim.stream == stream && claim.from == from && claim.to == to) return &claim;
  }
  return nullptr;
}

}  // namespace

const Path& path(int from, int to) {
  static const auto* const paths = [] {
    auto* all = new Path[HOST + 1][HOST + 1]{};
    NvLinks nvlinks = read_nvlinks();
    const auto exists = [](int end) { return end == HOST || end < int(machine().gpus.size()); };
    for (int from = 0; from <= HOST; ++from) {
      for (int to = 0; to <= HOST; ++to) {
        if (exists(from) && exists(to)) all[from][to] = find_path(from, to, nvlinks);
      }
    }
    return all;
  }();
  return paths[from][to];
}

void claim(u32 stream, int from, int to) {
  const std::lock_guard guard(lock);
  if (held_claim(stream, from, to)) return;
  auto& claims = machine().process->claims;
  SharedState::Claim& oldest = *std::min_element(std::begin(claims), std::end(claims),
                                                 [](auto& one, auto& other) { return one.until_ns < other.until_ns; });
  oldest.stream = stream;
  oldest.from = from;
  oldest.to = to;
  oldest.since_ns = now_ns();
  oldest.until_ns = STILL_HELD;
}

void drop_claims(u32 stream) {
  const std::lock_guard guard(lock);
  for (SharedState::Claim& claim : machine().process->claims) {
    if (claim.until_ns == STILL_HELD && claim.stream == stream) claim.until_ns = now_ns();
  }
}

u32 sharers(u32 stream, int from, int to) {
  const SharedState::Claim* own = held_claim(stream, from, to);
  if (!own) return 1;
  u32 senders = 0, receivers = 0;
  for (const SharedState::Process* process : machine().processes()) {
    for (const SharedState::Claim& other : process->claims) {
      if (other.until_ns <= own->since_ns || (process != machine().process && kill(process->pid, 0) != 0)) continue;
      if (process == machine().process && other.stream == stream && &other != own) continue;
      const Path& theirs = path(other.from, other.to);
      senders += from != HOST && other.from == from && theirs.out == path(from, to).out;
      receivers += to != HOST && other.to == to && theirs.in == path(from, to).in;
    }
  }
  return std::max({senders, receivers, 1u});
}

}  // namespace standin
