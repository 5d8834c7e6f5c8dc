// A stand-in for NVML. STANDIN_NVML is `hang`, or has a line for each GPU: its PCI address, its BAR in MiB, its compute
// mode, its count of processes, and then where each NVLink leads: `down`, `switch` or an address.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace {

enum Result { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };

struct Gpu {
  std::string address;
  unsigned long long bar_mib;
  unsigned compute_mode, processes;
  std::vector<std::string> links;
};
std::vector<Gpu> gpus;

struct PciInfo {
  char legacy_bus_id[16];
  unsigned domain, bus, device, device_id, subsystem_id;
  char bus_id[32];
};

struct FieldValue {
  unsigned field, scope;
  long long timestamp, latency;
  unsigned type, result;
  unsigned long long value;
};

struct Process {
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance, compute_instance;
};

template <class T, class Value>
Result answer(T* out, Value value) {
  *out = value;
  return SUCCESS;
}

}  // namespace

extern "C" {

Result nvmlInit_v2() {
  std::istringstream lines(std::getenv("STANDIN_NVML"));
  for (std::string line; std::getline(lines, line);) {
    while (line == "hang") pause();
    std::istringstream words(line);
    Gpu& gpu = gpus.emplace_back();
    words >> gpu.address >> gpu.bar_mib >> gpu.compute_mode >> gpu.processes;
    for (std::string end; words >> end;) gpu.links.push_back(end);
  }
  return SUCCESS;
}
Result nvmlShutdown() { return SUCCESS; }

Result nvmlSystemGetDriverVersion(char* version, unsigned length) {
  std::snprintf(version, length, "570.1.2");
  return SUCCESS;
}

Result nvmlDeviceGetHandleByPciBusId_v2(const char* address, Gpu** handle) {
  const auto gpu = std::find_if(gpus.begin(), gpus.end(), [&](const Gpu& gpu) { return gpu.address == address; });
  return gpu == gpus.end() ? NOT_FOUND : answer(handle, &*gpu);
}

Result nvmlDeviceGetCurrPcieLinkGeneration(Gpu*, unsigned* generation) { return answer(generation, 1); }
Result nvmlDeviceGetMaxPcieLinkGeneration(Gpu*, unsigned* generation) { return answer(generation, 5); }
Result nvmlDeviceGetCurrPcieLinkWidth(Gpu*, unsigned* width) { return answer(width, 8); }
Result nvmlDeviceGetMaxPcieLinkWidth(Gpu*, unsigned* width) { return answer(width, 8); }
Result nvmlDeviceGetBAR1MemoryInfo(Gpu* gpu, unsigned long long* total) { return answer(total, gpu->bar_mib << 20); }
Result nvmlDeviceGetComputeMode(Gpu* gpu, unsigned* mode) { return answer(mode, gpu->compute_mode); }

Result nvmlDeviceGetTopologyCommonAncestor(Gpu*, Gpu*, unsigned* level) {
  constexpr unsigned SYSTEM = 50;
  return answer(level, SYSTEM);
}

Result nvmlDeviceGetComputeRunningProcesses_v3(Gpu* gpu, unsigned* count, Process* processes) {
  const bool fits = *count >= gpu->processes;
  *count = gpu->processes;
  for (unsigned i = 0; fits && i < gpu->processes; ++i) processes[i] = {1, 0, 0, 0};
  return fits ? SUCCESS : INSUFFICIENT_SIZE;
}

Result nvmlDeviceGetFieldValues(Gpu* gpu, int, FieldValue* field) {
  constexpr unsigned NVSWITCH_CONNECTED_LINK_COUNT = 147, UNSIGNED_INT = 1;
  field->type = UNSIGNED_INT;
  field->result = field->field == NVSWITCH_CONNECTED_LINK_COUNT ? SUCCESS : NOT_SUPPORTED;
  return answer(&field->value, std::count(gpu->links.begin(), gpu->links.end(), "switch"));
}

Result nvmlDeviceGetNvLinkState(Gpu* gpu, unsigned link, unsigned* is_active) {
  if (gpu->links.empty()) return NOT_SUPPORTED;
  return link < gpu->links.size() ? answer(is_active, gpu->links[link] != "down") : INVALID_ARGUMENT;
}

// NVML writes eight digits of domain, in upper case, and all ones for a switch.
Result nvmlDeviceGetNvLinkRemotePciInfo_v2(Gpu* gpu, unsigned link, PciInfo* info) {
  std::string address = gpu->links[link] == "switch" ? "ffffffff:ff:ff.0" : "0000" + gpu->links[link];
  std::transform(address.begin(), address.end(), address.begin(), ::toupper);
  std::snprintf(info->bus_id, sizeof info->bus_id, "%s", address.c_str());
  return SUCCESS;
}
}
