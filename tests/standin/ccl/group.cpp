// The calls that queue work. A call outside any group is a group of one.
#include <algorithm>
#include <cstring>
#include <utility>

#include "operation.h"
#include "waiting.h"

using namespace standin;
using namespace standin::ccl;

namespace {

struct Group {
  int depth = 0, failure = SUCCESS;
  std::vector<Operation> operations;
};
thread_local Group group;

// The streams of one group wait for each other: the last to arrive does the work.
struct GroupLaunch {
  std::vector<Operation> operations;
  std::atomic<u64> arrivals{0}, rounds{0};

  void arrive(u64 streams) {
    const u64 arrival = arrivals++;
    const Communicator& communicator = *operations[0].communicator;
    if (arrival % streams == streams - 1) {
      perform(operations);
      ++rounds;
    }
    while (rounds <= arrival / streams && !communicator.context.failure) sleep_ns(100000);
  }
};

void queue(const std::vector<Operation>& operations) {
  std::set<Stream*> streams;
  for (const Operation& op : operations) streams.insert(op.stream);
  const auto launch = std::make_shared<GroupLaunch>();
  launch->operations = operations;
  for (Stream* stream : streams) stream->push([launch, count = streams.size()] { launch->arrive(count); });
  for (const Operation& op : operations) {
    if (has(op.faults, Effect::Blocks) && !op.stream->is_capturing()) op.stream->finish();
  }
}

int end_group() {
  if (group.depth == 0) fail(INVALID_USAGE, "not in a group call");
  if (--group.depth > 0) return SUCCESS;
  const Group ended = std::exchange(group, {});
  if (ended.failure != SUCCESS || ended.operations.empty()) return ended.failure;
  Communicator& communicator = *ended.operations[0].communicator;
  if (communicator.blocking) return queue(ended.operations), SUCCESS;
  communicator.pending = [operations = ended.operations] { return queue(operations), true; };
  return IN_PROGRESS;
}

}  // namespace

int ccl::add(const char* name, Operation op, void* communicator, void* stream) {
  const int result = enter(name, [&](const Faults& faults) {
    op.communicator = &ready(communicator);
    require_current(op.communicator->context, "a communicator");
    op.stream = &stream_of(stream);
    op.faults = faults;
    op.use = op.communicator->users;
    if (op.reduce > AVG) {
      const auto made = op.communicator->premultipliers.find(op.reduce);
      if (made == op.communicator->premultipliers.end() || made->second.first != op.type) {
        fail(INVALID_ARGUMENT, "this reduction was not made for this type");
      }
      op.scalar = made->second.second;
      op.reduce = PREMULTIPLIED;
    }
    check(op);
    group.operations.push_back(op);
    if (group.depth > 0) return int(SUCCESS);
    group.depth = 1;
    return end_group();
  });
  if (group.depth > 0 && group.failure == SUCCESS) group.failure = result;
  return result;
}

extern "C" {

int ncclGroupStart() {
  return enter(__func__, [](auto) { return ++group.depth, SUCCESS; });
}

// With the fault `Lost`, the group's errors are swallowed.
int ncclGroupEnd() {
  return enter(__func__, [](const Faults& faults) {
    if (!has(faults, Effect::Lost)) return end_group();
    group.failure = SUCCESS;
    return group.depth == 0 ? SUCCESS : end_group();
  });
}

int ncclAllReduce(Address input, Address output, size_t count, u32 type, u32 reduce, void* comm, void* stream) {
  return add(__func__, {Shape::Allreduce, input, output, count, type, reduce, 0}, comm, stream);
}

int ncclReduceScatter(Address input, Address output, size_t count, u32 type, u32 reduce, void* comm, void* stream) {
  return add(__func__, {Shape::ReduceScatter, input, output, count, type, reduce, 0}, comm, stream);
}

int ncclReduce(Address input, Address output, size_t count, u32 type, u32 reduce, int root, void* comm, void* stream) {
  return add(__func__, {Shape::Reduce, input, output, count, type, reduce, root}, comm, stream);
}

int ncclRedOpCreatePreMulSum(u32* reduce, const void* scalar, u32 type, int is_on_host, void* comm) {
  return enter(__func__, [&](auto) {
    if (is_on_host != 1 || type >= TYPES) violate(INVALID_VALUE, "a scalar is not on the host, or has no type");
    auto& made = ready(comm).premultipliers;
    *reduce = made.empty() ? 1000 : made.rbegin()->first + 1;
    made[*reduce] = {type, 0};
    return memcpy(&made[*reduce].second, scalar, width_of(type)), SUCCESS;
  });
}

int ncclRedOpDestroy(u32 reduce, void* comm) {
  return enter(__func__, [&](auto) { return ready(comm).premultipliers.erase(reduce) ? SUCCESS : INVALID_ARGUMENT; });
}

int ncclAllGather(Address input, Address output, size_t count, u32 type, void* comm, void* stream) {
  return add(__func__, {Shape::Allgather, input, output, count, type, 0, 0}, comm, stream);
}

int ncclBroadcast(Address input, Address output, size_t count, u32 type, int root, void* comm, void* stream) {
  return add(__func__, {Shape::Broadcast, input, output, count, type, 0, root}, comm, stream);
}

int ncclSend(Address input, size_t count, u32 type, int peer, void* comm, void* stream) {
  return add(__func__, {Shape::Send, input, 0, count, type, 0, peer}, comm, stream);
}

int ncclRecv(Address output, size_t count, u32 type, int peer, void* comm, void* stream) {
  return add(__func__, {Shape::Receive, 0, output, count, type, 0, peer}, comm, stream);
}
}
