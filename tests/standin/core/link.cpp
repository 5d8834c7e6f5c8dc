#include "link.h"

#include <cstring>

#include "stream.h"
#include "waiting.h"

namespace standin {
namespace {

// Reading a few words back is too brief to slow another copy.
constexpr u64 LARGEST_CONTROL_COPY = 1024;

// Sleeps now and then, so that the bytes take as long as the rate says.
void throttle(double ns) {
  static thread_local double owed_ns = 0;
  owed_ns += ns;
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

Slowdown move_bytes(const Context& context, Address to, Address from, u64 bytes) {
  const Region &target = checked_region(context, to, bytes), &source = checked_region(context, from, bytes);
  char* destination = target.data + (to - target.base);
  const char* origin = source.data + (from - source.base);
  if (source.home != target.home) machine().state->bytes_moved[source.home][target.home] += bytes;
  const Faults& faults = machine().on_link[COPY_ENGINE][source.home][target.home];
  Slowdown slow;
  if (faults.empty()) {
    copy_xor(destination, origin, bytes, source.xor_mask ^ target.xor_mask);
    return slow;
  }
  std::vector<char> data(bytes);
  copy_xor(data.data(), origin, bytes, source.xor_mask);
  const u64 offset = target.home == context.gpu.number ? from - source.base : to - target.base;
  if (cross(faults, Traffic::Data, offset, data.data(), bytes, slow) != Delivery::Lost) {
    copy_xor(destination, data.data(), bytes, target.xor_mask);
  }
  return slow;
}

}  // namespace

// Adds rather than XORs, so that a second faulty link does not undo the first. The odd bytes hold the exponents, so
// the error is too large to pass for rounding.
void corrupt(char* data, u64 bytes) {
  for (u64 at = 1; at < bytes; at += 2) data[at] += 2;
}

Delivery cross(const Faults& faults, Traffic traffic, u64 offset, char* data, u64 bytes, Slowdown& slow) {
  const u64 data_bytes = traffic == Traffic::Data ? bytes : traffic == Traffic::Packet ? 4 : 0;
  Delivery delivery = Delivery::Arrives;
  for (const Fault* fault : faults) {
    const Effect effect = fault->effect;
    if ((effect == Effect::WrongData && data_bytes == 0) || !fault->fires()) continue;
    const u64 place = fault->amount - offset;
    if (effect == Effect::Lost || (effect == Effect::LostFrom && offset + bytes > fault->amount))
      delivery = Delivery::Lost;
    if (effect == Effect::Overtaken && delivery == Delivery::Arrives && traffic == Traffic::Data)
      delivery = Delivery::Late;
    if (effect == Effect::WrongData) corrupt(data, data_bytes);
    if (effect == Effect::WrongWord && place < data_bytes) corrupt(data + place, std::min<u64>(4, data_bytes - place));
    if (effect == Effect::WrongFlags && traffic != Traffic::Data) data[5] ^= 1;
    if (effect == Effect::Rate) slow.transfer_ns = std::max(slow.transfer_ns, 1e9 * bytes / fault->amount);
    if (effect == Effect::Latency) slow.latency_ns += fault->amount;
  }
  throttle(slow.transfer_ns + (traffic == Traffic::Flag || bytes > 16 ? slow.latency_ns : 0));
  return delivery;
}

void queue_copy(void* handle, Address to, Address from, u64 bytes) {
  Stream& stream = stream_of(handle);
  if (bytes == 0) return;
  to = on_device(to);
  from = on_device(from);
  const int receiver = checked_region(stream.context, to, bytes).home,
            sender = checked_region(stream.context, from, bytes).home;
  if (to < from + bytes && from < to + bytes) violate(INVALID_VALUE, "a copy's ends overlap");
  stream.push(
      [=, &context = stream.context, number = stream.number] {
        const Path& link = path(sender, receiver);
        const double healthy_ns = bytes / link.gb_per_s * sharers(number, sender, receiver);
        const Slowdown slow = move_bytes(context, to, from, bytes);
        stream_ns += COPY_START_NS + slow.latency_ns + std::max(healthy_ns, slow.transfer_ns);
      },
      [&] {
        if (bytes > LARGEST_CONTROL_COPY) claim(stream.number, sender, receiver);
      });
}

}  // namespace standin
