#include "link.h"

#include <cstring>

#include "stream.h"
#include "waiting.h"

namespace standin {
namespace {

// Sleeps now and then, so that the bytes take as long as the rate says.
void throttle(u64 bytes, u64 bytes_per_s) {
  static thread_local double owed_ns = 0;
  owed_ns += 1e9 * bytes / bytes_per_s;
  if (owed_ns < 100000) return;
  sleep_ns(owed_ns);
  owed_ns = 0;
}

Address on_device(Address address) {
  if (address >> 56 != 0) return address;
  const Address mapped = address_of_host(reinterpret_cast<void*>(address));
  if (!mapped) violate(INVALID_VALUE, "copied host memory that is not pinned, which makes the call wait");
  return mapped;
}

void copy(const Context& context, Address to, Address from, u64 bytes) {
  const Region &target = reach(context, to, bytes), &source = reach(context, from, bytes);
  char* destination = target.data + (to - target.base);
  const char* origin = source.data + (from - source.base);
  if (source.home != target.home) machine().ledger->bytes_moved[source.home][target.home] += bytes;
  const Faults& faults = machine().on_link[COPY_ENGINE][source.home][target.home];
  if (faults.empty()) return copy_veiled(destination, origin, bytes, source.veil ^ target.veil);
  std::vector<char> data(bytes);
  copy_veiled(data.data(), origin, bytes, source.veil);
  const u64 offset = target.home == context.gpu.number ? from - source.base : to - target.base;
  if (cross(faults, Cargo::Data, offset, data.data(), bytes) == Fate::Lost) return;
  copy_veiled(destination, data.data(), bytes, target.veil);
}

}  // namespace

// Adds, so that a second faulty link does not undo the first. It changes a value of any type by much.
void spoil(char* data, u64 bytes) {
  for (u64 at = 1; at < bytes; at += 2) data[at] += 2;
}

Fate cross(const Faults& faults, Cargo cargo, u64 offset, char* data, u64 bytes) {
  const u64 data_bytes = cargo == Cargo::Data ? bytes : cargo == Cargo::Packet ? 4 : 0;
  Fate fate = Fate::Arrives;
  for (const Fault* fault : faults) {
    if (!fault->strikes()) continue;
    const Effect effect = fault->effect;
    const u64 place = fault->amount - offset;
    if (effect == Effect::Lost) fate = Fate::Lost;
    if (effect == Effect::Overtaken && fate == Fate::Arrives && cargo == Cargo::Data) fate = Fate::Late;
    if (effect == Effect::WrongData) spoil(data, data_bytes);
    if (effect == Effect::WrongWord && place < data_bytes) spoil(data + place, std::min<u64>(4, data_bytes - place));
    if (effect == Effect::WrongFlags && cargo != Cargo::Data) data[5] ^= 1;
    if (effect == Effect::Rate) throttle(bytes, fault->amount);
    if (effect == Effect::Latency && (cargo == Cargo::Flag || bytes > 16)) sleep_ns(fault->amount);
  }
  return fate;
}

void queue_copy(void* handle, Address to, Address from, u64 bytes) {
  Stream& stream = stream_of(handle);
  if (bytes == 0) return;
  to = on_device(to);
  from = on_device(from);
  reach(stream.context, to, bytes);
  reach(stream.context, from, bytes);
  if (to < from + bytes && from < to + bytes) violate(INVALID_VALUE, "a copy's ends overlap");
  stream.push([&context = stream.context, to, from, bytes] { copy(context, to, from, bytes); });
}

}  // namespace standin
