// What a collective does once its stream reaches it.
#pragma once
#include "arithmetic.h"

namespace standin::ccl {

enum class Shape { Allreduce, ReduceScatter, Reduce, Allgather, Gather, Broadcast, Scatter, Alltoall, Send, Receive };

struct Operation {
  Shape shape;
  Address input, output;
  u64 count;
  u32 type, reduce;
  // The root, or the other end.
  int peer;
  Communicator* communicator = nullptr;
  Stream* stream = nullptr;
  Faults faults = {};
  // A copy of `Communicator::users`, which counts this operation while it is queued or captured.
  std::shared_ptr<int> use = nullptr;
  // Of a premultiplied sum.
  u64 scalar = 0;
};

// The body of every entry point that queues an operation.
int add(const char* name, Operation operation, void* communicator, void* stream);

// Refuses arguments that the library would.
void check(const Operation& operation);

// Collectives go in order, and then all sends and receives at once.
void perform(const std::vector<Operation>& group);

}  // namespace standin::ccl
