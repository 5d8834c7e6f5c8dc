// The calls that make, poll and end a communicator.
#include <climits>

#include "communicator.h"
#include "waiting.h"

using namespace standin;
using namespace standin::ccl;

// The fields that ncclConfig_t has begun with since 2.14.
struct Config {
  size_t size;
  u32 magic, version;
  int blocking;
};

static int connect(void** handle, int ranks, const UniqueId& id, int rank, bool blocking) {
  synchronized();
  Communicator* communicator = create<Communicator>(rank, ranks, blocking);
  communicator->join(id);
  const auto connected = [communicator] {
    if (communicator->all_have_joined()) communicator->check_members();
    return communicator->all_have_joined();
  };
  if (!blocking) communicator->pending = connected;
  while (blocking && !communicator->all_have_joined()) sleep_ns(500000);
  if (blocking) connected();
  *handle = communicator;
  return blocking ? SUCCESS : IN_PROGRESS;
}

// The real library waits, for ever, until every graph that holds its work is destroyed.
static void await_users(const Communicator& communicator) {
  synchronized();
  if (communicator.users.use_count() > 1) violate(INVALID_VALUE, "ended a communicator that a graph still holds");
}

static int progress_of(Communicator& communicator) {
  constexpr int POLLS_NEEDED = 3;
  if (communicator.pending && ++communicator.polls >= POLLS_NEEDED) {
    bool finished = true;
    communicator.failure = enter("progress", [&](auto) { return finished = communicator.pending(), SUCCESS; });
    if (finished) communicator.pending = nullptr;
    communicator.polls = 0;
  }
  return communicator.pending ? IN_PROGRESS : communicator.failure;
}

extern "C" {

int ncclGetVersion(int* version) {
  return enter(__func__, [&](auto) { return *version = machine().ccl_version, SUCCESS; });
}

const char* ncclGetErrorString(int result) {
  static const char* const TEXTS[] = {"no error",
                                      "unhandled cuda error",
                                      "unhandled system error",
                                      "internal error",
                                      "invalid argument",
                                      "invalid usage",
                                      "remote process exited or there was a network error",
                                      "NCCL operation in progress"};
  return size_t(result) < std::size(TEXTS) ? TEXTS[result] : "unknown result code";
}

const char* ncclGetLastError(void*) { return last_error(); }

int ncclGetUniqueId(UniqueId* id) {
  return enter(__func__, [&](auto) { return *id = make_id(), SUCCESS; });
}

int ncclCommInitRank(void** handle, int ranks, UniqueId id, int rank) {
  return enter(__func__, [&](auto) { return connect(handle, ranks, id, rank, true); });
}

int ncclCommInitRankConfig(void** handle, int ranks, UniqueId id, int rank, const Config* config) {
  return enter(__func__, [&](const Faults& faults) {
    if (config && (config->magic != 0xcafebeef || config->size < sizeof(Config))) {
      fail(INVALID_ARGUMENT, "the configuration was not initialised");
    }
    return connect(handle, ranks, id, rank, !config || config->blocking != 0 || has(faults, Effect::Blocks));
  });
}

// An injected error is reported in `state`, as the communicator's. With the fault `Lost`, it never finishes.
int ncclCommGetAsyncError(void* handle, int* state) try {
  Communicator& communicator = live<Communicator>(handle, "communicator");
  try {
    const bool stuck = has(faults_of(__func__, &communicator.context.gpu), Effect::Lost);
    *state = stuck ? IN_PROGRESS : progress_of(communicator);
  } catch (ApiError injected) {
    *state = injected.code;
  }
  return SUCCESS;
} catch (ApiError) {
  return INVALID_ARGUMENT;
}

int ncclCommFinalize(void* handle) {
  return enter(__func__, [&](auto) {
    Communicator& communicator = ready(handle);
    if (communicator.blocking) return await_users(communicator), SUCCESS;
    communicator.pending = [&communicator] { return communicator.users.use_count() == 1; };
    return IN_PROGRESS;
  });
}

int ncclCommDestroy(void* handle) {
  return enter(__func__, [&](auto) {
    Communicator& communicator = ready(handle);
    await_users(communicator);
    return unregister_handle(&communicator), SUCCESS;
  });
}

int ncclCommAbort(void* handle) {
  return enter(__func__, [&](auto) {
    Communicator& communicator = live<Communicator>(handle, "communicator");
    communicator.aborted = true;
    return unregister_handle(&communicator), SUCCESS;
  });
}
}
