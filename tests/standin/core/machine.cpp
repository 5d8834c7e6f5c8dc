#include "machine.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "waiting.h"

namespace standin {
namespace {

template <size_t N>
int position(const char* const (&names)[N], const std::string& name) {
  return std::find(names, names + N, name) - names;
}

void read_gpu(Machine& machine, std::istream& line) {
  Gpu gpu;
  std::string vendor;
  line >> vendor >> gpu.architecture >> gpu.pci >> gpu.uuid >> gpu.memory_bytes >> gpu.cache_bytes >>
      gpu.multiprocessors >> gpu.block_width >> gpu.integrated >> gpu.slice >> gpu.xgmi >> std::ws;
  std::getline(line, gpu.name);
  gpu.vendor = vendor == "cuda" ? Vendor::Cuda : Vendor::Hip;
  gpu.number = machine.gpus.size();
  machine.gpus.push_back(gpu);
}

bool covers(const Fault& fault, int from, int to) {
  const auto matches = [&](int wanted, int end) {
    return wanted == ANY_GPU ? end != HOST && from != to : wanted == end;
  };
  return matches(fault.from, from) && matches(fault.to, to);
}

void read_fault(Machine& machine, std::istream& line, std::atomic<u64>* occasions) {
  static const char* const EFFECTS[] = {"Lost",    "WrongData", "WrongWord", "WrongFlags", "Overtaken", "Rate",
                                        "Latency", "Hang",      "Crash",     "Error",      "Blocks",    "LostFrom"};
  static const char* const SITES[] = {"Import", "CopyEngine", "KernelRead", "KernelWrite"};
  Fault* fault = new Fault;
  std::string site, effect;
  line >> site >> fault->from >> fault->to >> effect >> fault->amount >> fault->after >> fault->times;
  fault->effect = Effect(position(EFFECTS, effect));
  fault->occasions = occasions;
  const int mechanism = position(SITES, site);
  if (mechanism == MECHANISMS) return void(machine.on_name.emplace(site, fault));
  for (int from = 0; from <= HOST; ++from) {
    for (int to = 0; to <= HOST; ++to) {
      if (covers(*fault, from, to)) machine.on_link[mechanism][from][to].push_back(fault);
    }
  }
}

// On older AMD GPUs a PCIe peer's writes wait in the Host Data Path (HDP) until it is flushed, so a flag can pass them.
void add_host_data_paths(Machine& machine) {
  static const Fault UNFLUSHED{ANY_GPU, ANY_GPU, Effect::Overtaken, 0, 0, ~0ull, nullptr};
  static const std::set<std::string> COHERENT{"gfx90a", "gfx942", "gfx950"};
  for (const Gpu& to : machine.gpus) {
    if (to.vendor != Vendor::Hip || COHERENT.count(to.architecture)) continue;
    for (const Gpu& from : machine.gpus) {
      if (&from != &to && !(from.xgmi && to.xgmi))
        machine.on_link[KERNEL_WRITE][from.number][to.number].push_back(&UNFLUSHED);
    }
  }
}

void write_log(const Machine& machine, const Gpu* gpu, const char* name, const std::string& detail) {
  const std::string number = gpu ? std::to_string(gpu->number) : "-";
  const std::string line = std::to_string(getpid()) + "\t" + number + "\t" + name + "\t" + detail + "\n";
  if (write(machine.log, line.data(), line.size()) < 0) abort();
}

SharedState* open_shared_state(const std::string& path) {
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (ftruncate(file, sizeof(SharedState)) != 0) abort();
  void* state = mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  return static_cast<SharedState*>(state);
}

const Machine* load() {
  Machine& machine = *new Machine{};
  const std::string folder = getenv("STANDIN_MACHINE");
  machine.log = open((folder + "/log").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  machine.state = open_shared_state(folder + "/state");
  machine.process = &machine.state->processes[machine.state->process_count++ % std::size(machine.state->processes)];
  machine.process->pid = getpid();

  std::ifstream description(folder + "/machine");
  description >> machine.cuda_version >> machine.ccl_version >> machine.mps >> machine.most_peers >> machine.jitter_ns;
  std::atomic<u64>* occasions = machine.state->occasions;
  for (std::string kind; description >> kind;) {
    if (kind == "hip-version") description >> machine.hip_version;
    if (kind == "imex") machine.imex = true;
    if (kind == "gpu") read_gpu(machine, description);
    if (kind == "fault") read_fault(machine, description, occasions++);
    // Drops the rest of its line, a fault, from a process that has this setting.
    if (std::string name, value; kind == "unless" && description >> name >> value) {
      if (const char* own = getenv(name.c_str()); own && own == value) {
        std::getline(description, kind);
        ++occasions;
      }
    }
    if (int user, owner; kind == "deny" && description >> user >> owner) machine.denied.insert({user, owner});
  }
  add_host_data_paths(machine);

  std::string command;
  std::getline(std::ifstream("/proc/self/cmdline"), command);
  std::replace(command.begin(), command.end(), '\0', ' ');
  write_log(machine, nullptr, "start", command);
  return &machine;
}

[[noreturn]] void crash() {
  prctl(PR_SET_DUMPABLE, 0);
  signal(SIGSEGV, SIG_DFL);
  for (;;) raise(SIGSEGV);
}

}  // namespace

const Machine& machine() {
  static const Machine* const loaded = load();
  return *loaded;
}

bool Machine::can_access(const Gpu& user, const Gpu& owner) const {
  return &user != &owner && user.vendor == owner.vendor && !user.slice && !owner.slice &&
         !denied.count({user.number, owner.number});
}

std::vector<const SharedState::Process*> Machine::processes() const {
  std::vector<const SharedState::Process*> all(std::min<u64>(state->process_count, std::size(state->processes)));
  for (size_t i = 0; i < all.size(); ++i) all[i] = &state->processes[i];
  return all;
}

u64 Machine::free_bytes(const Gpu& gpu) const {
  u64 used = 0;
  for (const SharedState::Process* other : processes()) {
    if (other->used_bytes[gpu.number] != 0 && kill(other->pid, 0) == 0) used += other->used_bytes[gpu.number];
  }
  return gpu.memory_bytes - std::min(used, gpu.memory_bytes);
}

bool Fault::fires() const {
  if (after != 0 || times != ~0ull) {
    const u64 earlier = (*occasions)++;
    if (earlier < after || earlier - after >= times) return false;
  }
  while (effect == Effect::Hang) pause();
  if (effect == Effect::Crash) crash();
  if (effect == Effect::Error) throw ApiError{int(amount)};
  return true;
}

Faults faults_of(const char* name, const Gpu* gpu) {
  Faults fired;
  for (auto [entry, end] = machine().on_name.equal_range(name); entry != end; ++entry) {
    const Fault& fault = *entry->second;
    if ((fault.from != ANY_GPU && !(gpu && gpu->number == fault.from)) || !fault.fires()) continue;
    if (fault.effect == Effect::Latency) sleep_ns(fault.amount);
    fired.push_back(&fault);
  }
  return fired;
}

Faults log_call(const char* name, const Gpu* gpu, const std::string& detail) {
  write_log(machine(), gpu, name, detail);
  return faults_of(name, gpu);
}

void note_violation(const std::string& what) { write_log(machine(), nullptr, "violation", what); }

void violate(int code, const std::string& what) {
  note_violation(what);
  throw ApiError{code};
}

}  // namespace standin
