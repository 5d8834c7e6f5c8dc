#include "operation.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace standin::ccl {
namespace {

enum Type : u32 { INT8 = 0, UINT8 = 1, INT32 = 2, FLOAT16 = 6, FLOAT32 = 7, BFLOAT16 = 9 };
enum Reduction : u32 { SUM = 0, MAX = 2, MIN = 3 };

u64 width_of(u32 type) { return type <= UINT8 ? 1 : type == FLOAT16 || type == BFLOAT16 ? 2 : 4; }
u64 piece_bytes(const Operation& op) { return op.count * width_of(op.type); }
bool reduces(const Operation& op) { return op.shape == Shape::Allreduce || op.shape == Shape::ReduceScatter; }

// The arithmetic shares nothing with the kernels', which it is there to check. Subnormal numbers do not occur.
inline double decode(u32 type, const char* at) {
  u32 bits = 0;
  memcpy(&bits, at, width_of(type));
  if (type == INT32) return i32(bits);
  if (type != FLOAT16) return __builtin_bit_cast(float, type == BFLOAT16 ? bits << 16 : bits);
  const double size = bits & 0x7fff ? std::ldexp(1024 + (bits & 1023), int(bits >> 10 & 31) - 25) : 0;
  return bits >> 15 ? -size : size;
}

inline void encode(u32 type, double value, char* at) {
  u32 bits = type == INT32 ? u32(static_cast<long long>(value)) : __builtin_bit_cast(u32, float(value));
  if (type == BFLOAT16) bits = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  if (type == FLOAT16 && value != 0) {
    const u32 size = (bits & 0x7fffffff) - (112u << 23);
    bits = (bits >> 31) << 15 | std::min((size + 0xfff + (size >> 13 & 1)) >> 13, 0x7c00u);
  }
  memcpy(at, &bits, width_of(type));
}

// Rounds after every step, as the real library does.
template <u32 TYPE>
void reduce_elements(Bytes& total, const Bytes& next, u32 reduce) {
  for (u64 at = 0; at < total.size(); at += width_of(TYPE)) {
    const double a = decode(TYPE, &total[at]), b = decode(TYPE, &next[at]);
    encode(TYPE, reduce == SUM ? a + b : reduce == MAX ? std::max(a, b) : std::min(a, b), &total[at]);
  }
}

void reduce_into(Bytes& total, const Bytes& next, const Operation& op) {
  if (op.type == INT32) reduce_elements<INT32>(total, next, op.reduce);
  if (op.type == FLOAT16) reduce_elements<FLOAT16>(total, next, op.reduce);
  if (op.type == FLOAT32) reduce_elements<FLOAT32>(total, next, op.reduce);
  if (op.type == BFLOAT16) reduce_elements<BFLOAT16>(total, next, op.reduce);
}

Bytes fetch(const Operation& op, u64 offset) {
  Bytes data(piece_bytes(op));
  if (data.empty()) return data;
  const Region& region = reach(op.communicator->context, op.input + offset, data.size());
  copy_veiled(data.data(), region.data + (op.input + offset - region.base), data.size(), region.veil);
  return data;
}

void deliver(const Operation& op, u64 offset, Bytes& data) {
  if (data.empty() || op.communicator->aborted || has(op.faults, Effect::Lost)) return;
  for (const Fault* fault : op.faults) {
    const u64 place = fault->amount - offset;
    if (fault->effect == Effect::WrongData) spoil(data.data(), data.size());
    if (fault->effect == Effect::WrongWord && place < data.size())
      spoil(&data[place], std::min<u64>(4, data.size() - place));
  }
  const Region& region = reach(op.communicator->context, op.output + offset, data.size());
  copy_veiled(region.data + (op.output + offset - region.base), data.data(), data.size(), region.veil);
}

std::string label_of(const Operation& op) {
  static const char* const NAMES[] = {"allreduce", "reduce-scatter", "allgather",
                                      "broadcast", "a transfer",     "a transfer"};
  const int detail = op.shape == Shape::Broadcast ? op.peer : op.reduce;
  return std::string(NAMES[int(op.shape)]) + " (" + std::to_string(detail) + ") of " + std::to_string(op.count) +
         " elements of type " + std::to_string(op.type);
}

void perform_collective(const Operation& op) {
  Communicator& communicator = *op.communicator;
  const int ranks = communicator.ranks;
  const bool scatters = op.shape == Shape::ReduceScatter;
  const auto sends = [&](int rank) { return op.shape != Shape::Broadcast || rank == op.peer; };
  std::vector<Bytes> outgoing(scatters ? ranks : 1), incoming(ranks);
  for (size_t i = 0; i < outgoing.size() && sends(communicator.rank); ++i) outgoing[i] = fetch(op, i * piece_bytes(op));
  std::vector<Message> out, in;
  for (int peer = 0; peer < ranks; ++peer) {
    if (sends(peer)) incoming[peer].resize(piece_bytes(op));
    out.push_back({peer, label_of(op), &outgoing[scatters ? peer : 0]});
    in.push_back({peer, label_of(op), &incoming[peer]});
  }
  communicator.exchange(out, in);
  const double pieces = op.shape == Shape::Allreduce   ? 2.0 * (ranks - 1) / ranks
                        : op.shape == Shape::Broadcast ? 1
                                                       : ranks - 1;
  communicator.spend_time_on(pieces * piece_bytes(op));
  for (int peer = 1; peer < ranks && reduces(op); ++peer) reduce_into(incoming[0], incoming[peer], op);
  if (op.shape != Shape::Allgather) return deliver(op, 0, incoming[reduces(op) ? 0 : op.peer]);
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
  const bool scatters = op.shape == Shape::ReduceScatter, gathers = op.shape == Shape::Allgather;
  const bool overlap =
      op.input < op.output + (gathers ? whole : piece) && op.output < op.input + (scatters ? whole : piece);
  if (overlap && op.input + (scatters ? own : 0) != op.output + (gathers ? own : 0)) {
    violate(INVALID_VALUE, "the buffers of " + label_of(op) + " overlap, but not in place");
  }
}

}  // namespace

void check(const Operation& op) {
  if (op.peer < 0 || op.peer >= op.communicator->ranks)
    fail(INVALID_ARGUMENT, "invalid root " + std::to_string(op.peer));
  const bool arithmetic = op.type == INT32 || op.type == FLOAT16 || op.type == FLOAT32 || op.type == BFLOAT16;
  if (!arithmetic && (reduces(op) || op.type > UINT8)) violate(INVALID_VALUE, "the stand-in lacks this type");
  if (op.reduce != SUM && op.reduce != MAX && op.reduce != MIN)
    violate(INVALID_VALUE, "the stand-in lacks this reduction");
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
