#include "communicator.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "waiting.h"

namespace standin::ccl {

constexpr int MOST_RANKS = 64;
constexpr double NIC_GB_PER_S = 48;

// Holds one piece of a message from one rank to another.
struct Mailbox {
  std::atomic<bool> full;
  char label[111];
  u64 bytes;
  // The sender's simulated time.
  double sent_ns;
  char data[65536 - 128];
};

// Shared memory that all ranks of a communicator map. The unique id names its file.
struct SharedCommunicator {
  std::atomic<int> joined;
  struct {
    int gpu, ranks;
    // Incremented by whoever fills or empties a mailbox that this rank may be waiting on.
    u64 doorbell;
    // Equal for ranks that reach each other without a NIC.
    u64 domain;
  } members[MOST_RANKS];
  Mailbox mail[MOST_RANKS][MOST_RANKS];
};

// A process's node, or its NVLink domain unless NCCL_MNNVL_ENABLE=0.
static u64 own_domain() {
  const auto variable = [](const char* name) { return std::string(getenv(name) ? getenv(name) : ""); };
  const bool by_nvlink = getenv("STANDIN_CLIQUE") && variable("NCCL_MNNVL_ENABLE") != "0";
  return std::hash<std::string>()(by_nvlink ? "clique " + variable("STANDIN_CLIQUE") : variable("NCCL_HOSTID"));
}

// Each GPU has a NIC of its own, whose faults are named `network`.
static Faults nic_faults(const Context& context) { return faults_of("network", &context.gpu); }

struct Failure {
  Result result;
};
static thread_local std::string last_failure;

void fail(Result result, const std::string& why) {
  last_failure = why;
  throw Failure{result};
}

const char* last_error() { return last_failure.c_str(); }

int enter(const char* name, const std::function<int(const Faults&)>& body) {
  Faults faults;
  try {
    faults = log_call(name, current_context ? &current_context->gpu : nullptr);
  } catch (ApiError injected) {
    return injected.code;
  }
  try {
    return body(faults);
  } catch (Failure failure) {
    return failure.result;
  } catch (ApiError) {
    return RUNTIME_ERROR;
  }
}

Communicator& ready(void* handle) {
  Communicator& communicator = live<Communicator>(handle, "communicator");
  if (communicator.pending) {
    note_violation("used a non-blocking communicator before it was ready");
    fail(INVALID_ARGUMENT, "the communicator is still in progress");
  }
  return communicator;
}

UniqueId make_id() {
  const int file = memfd_create("communicator", MFD_CLOEXEC);
  if (ftruncate(file, sizeof(SharedCommunicator)) != 0) fail(SYSTEM_ERROR, "no memory for a communicator");
  return {u64(getpid()), u64(file), {}};
}

void Communicator::join(const UniqueId& id) {
  if (rank < 0 || rank >= ranks || ranks > MOST_RANKS) fail(INVALID_ARGUMENT, "invalid rank");
  const int file = open_file_of(id.pid, id.file);
  void* mapped = mmap(nullptr, sizeof(SharedCommunicator), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (mapped == MAP_FAILED) fail(SYSTEM_ERROR, "the process that made the id is gone");
  shared = static_cast<SharedCommunicator*>(mapped);
  if (shared->members[rank].ranks != 0) violate(INVALID_VALUE, "a communicator's id or rank was used twice");
  shared->members[rank] = {context.gpu.number, ranks, 0, own_domain()};
  ++shared->joined;
}

bool Communicator::all_have_joined() const { return shared->joined >= ranks; }

void Communicator::check_members() const {
  const char* allowed = getenv("NCCL_MULTI_RANK_GPU_ENABLE");
  const bool may_share = machine().ccl_version >= 23000 && allowed && allowed == std::string("1");
  std::set<int> gpus;
  for (int other = 0; other < ranks; ++other) {
    const auto& member = shared->members[other];
    if (member.ranks != ranks) violate(INVALID_VALUE, "a communicator's ranks disagree on their number");
    if (machine().gpus[member.gpu].vendor != context.gpu.vendor) violate(INVALID_VALUE, "a communicator mixes vendors");
    if (!gpus.insert(member.gpu).second && !may_share) fail(INVALID_USAGE, "Duplicate GPU detected");
  }
}

bool Communicator::advance(Message& message, bool sending) {
  Mailbox& box = sending ? shared->mail[rank][message.peer] : shared->mail[message.peer][rank];
  if (box.full == sending) return false;
  char* piece = message.data->data() + message.moved;
  if (sending) {
    box.bytes = std::min<u64>(sizeof box.data, message.data->size() - message.moved);
    snprintf(box.label, sizeof box.label, "%s", message.label.c_str());
    memcpy(box.data, piece, box.bytes);
    box.sent_ns = stream_ns;
  } else if (message.label == box.label) {
    memcpy(piece, box.data, box.bytes);
    const bool by_nic = shared->members[message.peer].domain != shared->members[rank].domain;
    if (by_nic && has(nic_faults(context), Effect::WrongData)) corrupt(piece, box.bytes);
    stream_ns = std::max(stream_ns, box.sent_ns);
  } else {
    violate(LAUNCH_FAILED, "one rank called " + message.label + " where another called " + box.label);
  }
  message.moved += box.bytes;
  message.done = message.moved == message.data->size();
  box.full = sending;
  u64* doorbell = &shared->members[message.peer].doorbell;
  __atomic_fetch_add(doorbell, 1, __ATOMIC_SEQ_CST);
  futex_wake(doorbell);
  return true;
}

void Communicator::spend_time_on(double bus_bytes) const {
  constexpr double START_NS = 5000;
  double gb_per_s = path(context.gpu.number, context.gpu.number).gb_per_s, ring_ns = 0;
  for (int from = 0; from < ranks; ++from) {
    const Path& link = path(shared->members[from].gpu, shared->members[(from + 1) % ranks].gpu);
    gb_per_s = std::min(gb_per_s, link.gb_per_s);
    ring_ns += link.latency_ns;
  }
  const auto is_near = [&](const auto& member) { return member.domain == shared->members[rank].domain; };
  if (const int near = std::count_if(shared->members, shared->members + ranks, is_near); near < ranks) {
    // The NICs of a node carry equal parts, so the slowest sets the pace.
    double nic_gb_per_s = NIC_GB_PER_S;
    for (const Fault* fault : nic_faults(context)) {
      if (fault->effect == Effect::Rate) nic_gb_per_s = fault->amount / 1e9;
    }
    gb_per_s = std::min(gb_per_s, near * nic_gb_per_s);
  }
  stream_ns += START_NS + ring_ns + bus_bytes / gb_per_s;
}

void Communicator::exchange(std::vector<Message> sends, std::vector<Message> receives) {
  const u64* doorbell = &shared->members[rank].doorbell;
  for (u32 idle_rounds = 0; !aborted;) {
    const u64 seen = __atomic_load_n(doorbell, __ATOMIC_SEQ_CST);
    bool moved = false, finished = true;
    for (std::vector<Message>* messages : {&sends, &receives}) {
      // Messages between two ranks keep their order.
      u64 busy_peers = 0;
      for (Message& message : *messages) {
        if (message.done || busy_peers >> message.peer & 1) continue;
        busy_peers |= 1ull << message.peer;
        moved |= advance(message, messages == &sends);
        finished = false;
      }
    }
    if (finished) return;
    if (!moved) futex_wait(doorbell, seen, idle_rounds++);
  }
}

}  // namespace standin::ccl
