#include "operation.h"

#include <algorithm>
#include <cstring>

namespace standin::ccl {
namespace {

u64 piece_bytes(const Operation& op) { return op.count * width_of(op.type); }
bool is_any(const Operation& op, std::initializer_list<Shape> shapes) {
  return std::count(shapes.begin(), shapes.end(), op.shape) > 0;
}
bool reduces(const Operation& op) { return is_any(op, {Shape::Allreduce, Shape::ReduceScatter, Shape::Reduce}); }
// Whether the input, or the output, has a piece for each rank.
bool scatters(const Operation& op) { return is_any(op, {Shape::ReduceScatter, Shape::Scatter, Shape::Alltoall}); }
bool gathers(const Operation& op) { return is_any(op, {Shape::Allgather, Shape::Gather, Shape::Alltoall}); }
bool sends(const Operation& op, int rank) { return rank == op.peer || !is_any(op, {Shape::Broadcast, Shape::Scatter}); }
bool receives(const Operation& op, int rank) { return rank == op.peer || !is_any(op, {Shape::Reduce, Shape::Gather}); }

Bytes fetch(const Operation& op, u64 offset) {
  Bytes data(piece_bytes(op));
  if (data.empty()) return data;
  const Region& region = checked_region(op.communicator->context, op.input + offset, data.size());
  copy_xor(data.data(), region.data + (op.input + offset - region.base), data.size(), region.xor_mask);
  return data;
}

void deliver(const Operation& op, u64 offset, Bytes& data) {
  if (data.empty() || op.communicator->aborted || has(op.faults, Effect::Lost)) return;
  for (const Fault* fault : op.faults) {
    const u64 place = fault->amount - offset;
    if (fault->effect == Effect::WrongData) corrupt(data.data(), data.size());
    if (fault->effect == Effect::WrongWord && place < data.size())
      corrupt(&data[place], std::min<u64>(4, data.size() - place));
  }
  const Region& region = checked_region(op.communicator->context, op.output + offset, data.size());
  copy_xor(region.data + (op.output + offset - region.base), data.data(), data.size(), region.xor_mask);
}

std::string label_of(const Operation& op) {
  static const char* const NAMES[] = {"allreduce", "reduce-scatter", "reduce",   "allgather",  "gather",
                                      "broadcast", "scatter",        "alltoall", "a transfer", "a transfer"};
  const int root = op.shape < Shape::Send ? op.peer : 0;
  return std::string(NAMES[int(op.shape)]) + " (" + std::to_string(op.reduce) + ", root " + std::to_string(root) +
         ") of " + std::to_string(op.count) + " elements of type " + std::to_string(op.type);
}

void perform_collective(const Operation& op) {
  Communicator& communicator = *op.communicator;
  const int ranks = communicator.ranks, me = communicator.rank;
  std::vector<Bytes> outgoing(scatters(op) ? ranks : 1), incoming(ranks);
  for (size_t i = 0; i < outgoing.size() && sends(op, me); ++i) {
    outgoing[i] = fetch(op, i * piece_bytes(op));
    if (op.reduce == PREMULTIPLIED) multiply(outgoing[i], op.type, op.scalar);
  }
  // Ranks that have no data for each other still compare their labels.
  Bytes nothing;
  std::vector<Message> out, in;
  for (int peer = 0; peer < ranks; ++peer) {
    if (sends(op, peer) && receives(op, me)) incoming[peer].resize(piece_bytes(op));
    out.push_back({peer, label_of(op), receives(op, peer) ? &outgoing[scatters(op) ? peer : 0] : &nothing});
    in.push_back({peer, label_of(op), &incoming[peer]});
  }
  communicator.exchange(out, in);
  const double pieces = op.shape == Shape::Allreduce  ? 2.0 * (ranks - 1) / ranks
                        : scatters(op) || gathers(op) ? ranks - 1
                                                      : 1;
  communicator.spend_time_on(pieces * piece_bytes(op));
  if (reduces(op)) reduce_all(incoming, op.type, op.reduce, scatters(op));
  if (!gathers(op)) return deliver(op, 0, incoming[reduces(op) ? 0 : op.peer]);
  for (int peer = 0; peer < ranks; ++peer) deliver(op, peer * piece_bytes(op), incoming[peer]);
}

void perform_transfers(const std::vector<const Operation*>& transfers) {
  std::vector<Bytes> buffers(transfers.size());
  std::vector<Message> out, in;
  for (size_t i = 0; i < transfers.size(); ++i) {
    const Operation& op = *transfers[i];
    buffers[i] = op.shape == Shape::Send ? fetch(op, 0) : Bytes(piece_bytes(op));
    (op.shape == Shape::Send ? out : in).push_back({op.peer, label_of(op), &buffers[i]});
  }
  Communicator& communicator = *transfers[0]->communicator;
  communicator.exchange(out, in);
  u64 sent = 0;
  for (const Message& message : out) sent += message.peer == communicator.rank ? 0 : message.data->size();
  communicator.spend_time_on(sent);
  for (size_t i = 0; i < transfers.size(); ++i) {
    if (transfers[i]->shape == Shape::Receive) deliver(*transfers[i], 0, buffers[i]);
  }
}

// Buffers may overlap only in the one way that the library calls in place.
void check_overlap(const Operation& op) {
  const u64 piece = piece_bytes(op), whole = piece * op.communicator->ranks, own = piece * op.communicator->rank;
  const bool overlap =
      op.input < op.output + (gathers(op) ? whole : piece) && op.output < op.input + (scatters(op) ? whole : piece);
  if (overlap && op.input + (scatters(op) ? own : 0) != op.output + (gathers(op) ? own : 0)) {
    violate(INVALID_VALUE, "the buffers of " + label_of(op) + " overlap, but not in place");
  }
}

}  // namespace

void check(const Operation& op) {
  if (op.peer < 0 || op.peer >= op.communicator->ranks)
    fail(INVALID_ARGUMENT, "invalid root " + std::to_string(op.peer));
  const bool is_amd = op.communicator->context.gpu.vendor == Vendor::Hip;
  const int version = machine().ccl_version;
  if (op.type >= (version < (is_amd ? 22005 : 22400) ? E4M3 : TYPES)) fail(INVALID_ARGUMENT, "invalid type");
  if (op.reduce > (version < 21000 ? MIN : version < 21100 ? AVG : PREMULTIPLIED)) {
    fail(INVALID_ARGUMENT, "invalid reduction");
  }
  if (op.shape < Shape::Send) check_overlap(op);
}

void perform(const std::vector<Operation>& group) {
  std::vector<const Operation*> transfers;
  for (const Operation& op : group) {
    for (const Fault* fault : op.faults) stream_ns += fault->effect == Effect::Latency ? fault->amount : 0;
    if (op.shape < Shape::Send) {
      perform_collective(op);
    } else {
      transfers.push_back(&op);
    }
  }
  if (!transfers.empty()) perform_transfers(transfers);
}

}  // namespace standin::ccl
