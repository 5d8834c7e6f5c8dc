// A stand-in for NVML. STANDIN_NVML is `hang`, or has a line for each GPU: its PCI address, its BAR in MiB, its compute
// mode, its count of processes, and then where each NVLink leads: `down`, `switch`, `asleep`, `hidden` or an address.
//
// Words such as `ecc=2` may follow. The counters `replays`, `crc`, `nvlink-replays` and `recoveries` rise by their
// number at each reading, those of NVLink on link 3 only. The others are `temperature`, `throttle` (NVML's bits),
// `fabric` (its state), `c2c` (links), `confidential`, `geforce`, which has no serial number, and `hopper`, which gives
// NVLink's counters as fields and not by their own call.
//
// With STANDIN_CLIQUE, the GPUs are in that clique of one cluster whose NVLinks span nodes.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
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
  std::map<std::string, unsigned long long> values, counts;

  unsigned long long count(const std::string& name) { return counts[name] += values[name]; }
  unsigned long long count_on(unsigned link, const std::string& name) { return link == 3 ? count(name) : 0; }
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

struct FabricInfo {
  unsigned char cluster[16];
  unsigned status, clique;
  unsigned char state;
};

struct ConfidentialSettings {
  unsigned version, environment, feature, developer_tools, multiple_gpus;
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
    for (std::string word; words >> word;) {
      const size_t equals = word.find('=');
      if (equals == std::string::npos) {
        gpu.links.push_back(word);
      } else {
        gpu.values[word.substr(0, equals)] = std::stoull(word.substr(equals + 1));
      }
    }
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

Result nvmlDeviceGetSerial(Gpu* gpu, char* serial, unsigned length) {
  if (gpu->values["geforce"]) return NOT_SUPPORTED;
  std::snprintf(serial, length, "165292300000%d", int(gpu - gpus.data()));
  return SUCCESS;
}

Result nvmlDeviceGetVbiosVersion(Gpu*, char* version, unsigned length) {
  std::snprintf(version, length, "96.00.74.00.01");
  return SUCCESS;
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
  enum {
    SPEED = 90,
    SWITCH_LINKS = 147,
    REPLAYS = 161,
    RECOVERIES,
    CRC,
    STATE = 165,
    C2C_LINKS = 170,
    C2C_SPEED = 172
  };
  constexpr unsigned UNSIGNED_LONG_LONG = 3, ASLEEP = 2;
  field->type = UNSIGNED_LONG_LONG;
  field->result = SUCCESS;
  const unsigned id = field->field, link = field->scope;
  const bool has_link = link < gpu->links.size();
  if (id == SWITCH_LINKS) return answer(&field->value, std::count(gpu->links.begin(), gpu->links.end(), "switch"));
  if (id == SPEED && has_link) return answer(&field->value, 26562);
  if (id == STATE && has_link) return answer(&field->value, gpu->links[link] == "asleep" ? ASLEEP : 0);
  if (id == C2C_LINKS) return answer(&field->value, gpu->values["c2c"]);
  if (id == C2C_SPEED) return answer(&field->value, 44712);
  if (id >= REPLAYS && id <= CRC && has_link && gpu->values["hopper"]) {
    return answer(&field->value, gpu->count_on(link, id == REPLAYS ? "nvlink-replays"
                                                     : id == CRC   ? "crc"
                                                                   : "recoveries"));
  }
  return answer(&field->result, NOT_SUPPORTED);
}

Result nvmlDeviceGetNvLinkErrorCounter(Gpu* gpu, unsigned link, unsigned counter, unsigned long long* count) {
  static const char* const NAMES[] = {"nvlink-replays", "recoveries", "crc", "crc-of-data"};
  return gpu->values["hopper"] ? NOT_SUPPORTED : answer(count, gpu->count_on(link, NAMES[counter]));
}

Result nvmlDeviceGetPcieReplayCounter(Gpu* gpu, unsigned* count) { return answer(count, gpu->count("replays")); }
Result nvmlDeviceGetTemperature(Gpu* gpu, unsigned, unsigned* degrees) {
  return answer(degrees, std::max(gpu->values["temperature"], 40ull));
}
Result nvmlDeviceGetCurrentClocksThrottleReasons(Gpu* gpu, unsigned long long* reasons) {
  return answer(reasons, gpu->values["throttle"]);
}

Result nvmlDeviceGetTotalEccErrors(Gpu* gpu, unsigned type, unsigned span, unsigned long long* count) {
  constexpr unsigned UNCORRECTED = 1, VOLATILE = 0;
  return type == UNCORRECTED && span == VOLATILE ? answer(count, gpu->values["ecc"]) : INVALID_ARGUMENT;
}

Result nvmlDeviceGetGpuFabricInfo(Gpu* gpu, FabricInfo* info) {
  constexpr unsigned COMPLETED = 3;
  const char* clique = std::getenv("STANDIN_CLIQUE");
  if (clique) *info = {{0xc1, 0x05, 0x7e, 0x12}, SUCCESS, unsigned(std::atoi(clique)), COMPLETED};
  return gpu->values.count("fabric") ? answer(&info->state, gpu->values["fabric"]) : SUCCESS;
}

Result nvmlSystemGetConfComputeSettings(ConfidentialSettings* settings) {
  return answer(&settings->feature, gpus[0].values["confidential"]);
}

Result nvmlDeviceGetNvLinkState(Gpu* gpu, unsigned link, unsigned* is_active) {
  if (gpu->links.empty()) return NOT_SUPPORTED;
  return link < gpu->links.size() ? answer(is_active, gpu->links[link] != "down" && gpu->links[link] != "asleep")
                                  : INVALID_ARGUMENT;
}

// NVML writes eight digits of domain, in upper case, and all ones for a switch.
Result nvmlDeviceGetNvLinkRemotePciInfo_v2(Gpu* gpu, unsigned link, PciInfo* info) {
  std::string address =
      gpu->links[link].find(':') == std::string::npos ? "ffffffff:ff:ff.0" : "0000" + gpu->links[link];
  std::transform(address.begin(), address.end(), address.begin(), ::toupper);
  std::snprintf(info->bus_id, sizeof info->bus_id, "%s", address.c_str());
  return SUCCESS;
}
}
