// Checks every memory access of a kernel, times it, and applies the faults of the link that it crosses.
#include "device.h"

#include <optional>
#include <utility>

#include "grid.h"
#include "link.h"

namespace standin {
namespace {

// Without MPS, one process's kernel gets the GPU only when the other's time slice ends.
constexpr u64 TIME_SLICE_NS = 2000000;
constexpr u32 REPEATS_BEFORE_IDLING = 64;
constexpr u64 HASH_MULTIPLIER = 0x9E3779B97F4A7C15;

// A word with high bits set is a packet, since counters and message numbers stay below 2^32 in any test.
Traffic traffic_of(u64 flag) { return flag >> 32 ? Traffic::Packet : Traffic::Flag; }

// One access by the running thread.
struct Access {
  Access(Address at, u32 bytes)
      : block(*running), region(checked_region(block.context, at, bytes)), offset(at - region.base) {
    require_alignment(at, bytes);
    if (block.fiber->overlaps_previous) block.violate("touched memory before it waited for the previous launch");
    if (is_local()) return;
    if (region.coarse) block.violate("touched a peer's coarse-grained memory, which is coherent only between kernels");
    block.store_buffer.before_access(pointer());
  }

  bool is_local() const { return region.kind == Kind::Device || region.kind == Kind::Managed; }
  char* pointer() const { return region.data + offset; }
  u64* word() const { return reinterpret_cast<u64*>(pointer()); }

  // The window is rounded down to 16 bytes, so that an aligned access which starts inside it also ends there.
  void open(Window& window, u32 bytes) const {
    window = {region.base, region.bytes & ~15ull, region.data, window.bytes_used + bytes};
  }

  // Links are as fast both ways.
  const Path& link() const { return block.links[region.home]; }

  // A read that is lost gives all ones, as on PCIe.
  void cross_inwards(Traffic traffic, void* value, u32 bytes) {
    if (traffic == Traffic::Data) block.bytes_read[region.home] += bytes;
    const Faults& faults = machine().on_link[KERNEL_READ][region.home][block.context.gpu.number];
    if (faults.empty()) return;
    if (cross(faults, traffic, offset, static_cast<char*>(value), bytes, slow) == Delivery::Lost)
      memset(value, 0xff, bytes);
  }

  Delivery cross_outwards(Traffic traffic, void* value, u32 bytes) {
    if (traffic != Traffic::Flag) block.bytes_written[region.home] += bytes;
    const Faults& faults = machine().on_link[KERNEL_WRITE][block.context.gpu.number][region.home];
    return faults.empty() ? Delivery::Arrives : cross(faults, traffic, offset, static_cast<char*>(value), bytes, slow);
  }

  // Neighbouring packets get neighbouring entries, and a counter gets one for each value.
  SharedState::Arrival& arrival_slot(u64 value) const {
    auto& arrivals = machine().state->arrivals;
    const u64 row =
        (region.identity * HASH_MULTIPLIER >> 32) + (traffic_of(value) == Traffic::Flag ? key(value) >> 32 : 0);
    return arrivals[(row + offset / 8) % std::size(arrivals)];
  }

  // When this value arrived here. Empty unless a GPU wrote it.
  std::optional<SharedState::Arrival> arrival_of(u64 value) const {
    const SharedState::Arrival entry = arrival_slot(value);
    return (entry.key ^ entry.previous) == key(value) ? std::optional(entry) : std::nullopt;
  }

  // A hash of this word and this value, which is the same in every process.
  u64 key(u64 value) const {
    const u64 place = (region.identity * HASH_MULTIPLIER + offset) * HASH_MULTIPLIER;
    return ((place ^ place >> 32) + value) * HASH_MULTIPLIER | 1;
  }

  Block& block;
  const Region& region;
  const u64 offset;
  Slowdown slow;
};

std::atomic<u64>& release_record(u64 key) {
  auto& released = machine().state->released;
  return released[(key >> 32) % std::size(released)];
}

void note_order(const Access& access, u64 value, Order order) {
  u64 key = access.key(value);
  if (order == Order::AcqRel) {
    release_record(key) = key;
  } else if (traffic_of(value) == Traffic::Flag) {
    release_record(key).compare_exchange_strong(key, 0);
  }
}

// A writer may be far ahead in real time. So a reader gets the value that a counter has at its own simulated time, and
// the next one if it already had that.
u64 counter_in_time(const Access& access, u64 value, double now_ns, std::optional<u64> had) {
  while (traffic_of(value) == Traffic::Flag && value != had) {
    const auto arrival = access.arrival_of(value);
    if (!arrival || arrival->ns <= now_ns || arrival->previous >= value || arrival->previous == had) break;
    value = arrival->previous;
  }
  return value;
}

// Returns the value that the read sees. Only the first poll of a remote flag costs a round trip, since the number of
// polls depends on the host's speed. Reads of consecutive flags overlap.
u64 time_flag_read(const Access& access, Address at, u64 latest) {
  BlockClock& clock = access.block.clock;
  Fiber& fiber = *access.block.fiber;
  const auto& last = fiber.polled[at / 8 % std::size(fiber.polled)];
  const auto had = last.at == at ? std::optional(last.value ^ access.region.xor_mask) : std::nullopt;
  if (had == latest) return latest;
  const bool is_remote = !access.is_local() && access.region.kind != Kind::Pinned;
  const double one_way_ns = is_remote ? access.link().latency_ns : 0;
  const u64 value = counter_in_time(access, latest, clock.now_ns - one_way_ns, had);
  const auto arrival = access.arrival_of(value);
  const bool follows = at - std::exchange(fiber.last_remote_flag, at) - 1 < 16 * access.block.width;
  if (had ? !arrival : !follows) clock.now_ns += 2 * one_way_ns;
  if (arrival) clock.advance_to(arrival->ns + one_way_ns);
  return value;
}

void time_flag_write(const Access& access, u64 value, Order order) {
  BlockClock& clock = access.block.clock;
  clock.send(access.link(), 8, access.slow);
  if (traffic_of(value) == Traffic::Flag) clock.now_ns += FLAG_STORE_NS + (order == Order::AcqRel ? RELEASE_NS : 0);
  const u64 previous = __atomic_load_n(access.word(), __ATOMIC_RELAXED) ^ access.region.xor_mask;
  const double ns = clock.done_ns() + access.link().latency_ns + access.slow.latency_ns;
  if (previous != value) access.arrival_slot(value) = {access.key(value) ^ previous, previous, ns};
}

// False if the thread had already read this value here.
bool note_poll(const Access& access, Address at, u64 stored) {
  Fiber& fiber = *access.block.fiber;
  auto& last = fiber.polled[at / 8 % std::size(fiber.polled)];
  if (last.at == at && last.value == stored) {
    if (++fiber.repeats % REPEATS_BEFORE_IDLING == 0) access.block.idle(access.word(), stored);
    return false;
  }
  if (last.at == at) access.block.progress();
  last = {at, stored};
  fiber.repeats = 0;
  return true;
}

}  // namespace

u32 thread_id() { return running->fiber->thread; }
u32 block_width() { return running->width; }
bool block_barrier(bool votes, bool mine) { return running->barrier(votes, mine); }
void acquire() { running->fiber->owes_acquire = false; }
void wait_for_previous_launch() { running->fiber->overlaps_previous = false; }

void fence() {
  running->store_buffer.release(thread_id());
  acquire();
}

void require_alignment(Address at, u32 bytes) {
  if (at & (bytes - 1)) running->violate("made a misaligned access of " + std::to_string(bytes) + " bytes");
}

__thread Window read_window, write_window;

void close_windows() {
  const Path& memory = running->links[running->context.gpu.number];
  running->clock.receive(memory, read_window.bytes_used);
  running->clock.send(memory, write_window.bytes_used);
  read_window = write_window = {};
}

void read_checked(Address from, void* value, u32 bytes) {
  Access access(from, bytes);
  access.block.require_acquired();
  copy_xor(value, access.pointer(), bytes, access.region.xor_mask);
  if (access.is_local()) return access.open(read_window, bytes);
  access.cross_inwards(Traffic::Data, value, bytes);
  // In a collective, what the peers read in turn leaves beside this GPU's writes. So reads from a peer count as sent.
  if (access.region.home == HOST) return access.block.clock.receive(access.link(), bytes, access.slow);
  access.block.clock.send(access.link(), bytes, access.slow);
}

void write_checked(Address to, const void* value, u32 bytes) {
  Access access(to, bytes);
  if (access.is_local()) {
    access.open(write_window, bytes);
    return copy_xor(access.pointer(), value, bytes, XOR_MASK);
  }
  StoreBuffer::Store store{access.pointer(), bytes, {}};
  memcpy(store.data, value, bytes);
  const Delivery delivery = access.cross_outwards(Traffic::Data, store.data, bytes);
  access.block.clock.send(access.link(), bytes, access.slow);
  copy_xor(store.data, store.data, bytes, access.region.xor_mask);
  if (delivery == Delivery::Arrives) access.block.store_buffer.hold(access.block.fiber->thread, store);
  if (delivery == Delivery::Late) access.block.store_buffer.hold_late(store);
}

u64 read_flag(Address from, Order order) {
  Access access(from, 8);
  u64 value = time_flag_read(access, from, __atomic_load_n(access.word(), __ATOMIC_ACQUIRE) ^ access.region.xor_mask);
  const u64 stored = value ^ access.region.xor_mask;
  if (order == Order::AcqRel) {
    acquire();
  } else if (traffic_of(value) == Traffic::Flag && release_record(access.key(value)) == access.key(value)) {
    access.block.fiber->owes_acquire = true;
    close_windows();
  }
  if (!access.is_local()) access.cross_inwards(traffic_of(value), &value, 8);
  if (note_poll(access, from, stored)) access.block.clock.now_ns += access.slow.latency_ns + access.slow.transfer_ns;
  return value;
}

void write_flag(Address to, u64 value, Order order) {
  Access access(to, 8);
  Block& block = access.block;
  const Gpu& gpu = block.context.gpu;
  if (block.aliases == Block::Aliases::Used && traffic_of(value) == Traffic::Flag && access.region.home != HOST) {
    block.violate("signalled after multimem without an alias fence");
  }
  if (order == Order::AcqRel) block.store_buffer.release(thread_id());
  note_order(access, value, order);
  block.store_buffer.pass_flag();
  block.progress();
  block.fiber->repeats = 0;
  if (traffic_of(value) == Traffic::Flag || access.offset % 4096 == 0) {
    jitter();
    const bool same_gpu = access.region.kind == Kind::Imported && access.region.home == gpu.number;
    if (same_gpu && gpu.vendor == Vendor::Cuda && !machine().mps) {
      sleep_ns(TIME_SLICE_NS);
      block.clock.now_ns += TIME_SLICE_NS;
    }
  }
  if (!access.is_local() && access.cross_outwards(traffic_of(value), &value, 8) == Delivery::Lost) return;
  time_flag_write(access, value, order);
  __atomic_store_n(access.word(), value ^ access.region.xor_mask, __ATOMIC_SEQ_CST);
  futex_wake(access.word());
}

// A flag has one writer, so its other bits cannot change meanwhile.
void write_flag_low(Address to, u16 value, Order order) {
  const Access access(to, 8);
  const u64 flag = __atomic_load_n(access.word(), __ATOMIC_RELAXED) ^ access.region.xor_mask;
  write_flag(to, (flag & ~0xffffull) | value, order);
}

u64 update(Address at, u64 operand, u64 (*combine)(u64, u64)) {
  const Access access(at, 8);
  if (!access.is_local()) access.block.violate("used an atomic on remote memory, which a PCIe peer may not support");
  const u64 xor_mask = access.region.xor_mask;
  u64 stored = __atomic_load_n(access.word(), __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(access.word(), &stored, combine(stored ^ xor_mask, operand) ^ xor_mask, true,
                                      __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
  }
  futex_wake(access.word());
  return stored ^ xor_mask;
}

// Each GPU's clock has an origin of its own, and the resolution of the real architecture's.
u64 steady_ticks(const char* caller) {
  const Gpu& gpu = running->context.gpu;
  const bool is_real = running->keeps_real_time || !strcmp(caller, "should_give_up");
  const u64 ns = (is_real ? now_ns() : u64(running->clock.now_ns += CLOCK_READ_NS)) + (u64(gpu.number) << 44);
  if (gpu.vendor == Vendor::Cuda) return ns & ~31ull;
  return ns / (gpu.architecture == "gfx90a" ? 40 : 10);
}

// NVIDIA's cycle counters differ in rate between GPUs, and in origin between multiprocessors.
u64 fine_ticks() {
  const Gpu& gpu = running->context.gpu;
  if (gpu.vendor == Vendor::Hip) return steady_ticks();
  return u64(running->clock.now_ns) * (12 + gpu.number) / 8 + (u64(running_block.id % gpu.multiprocessors) << 40);
}

// Yields in a wait that polls more words than `Fiber::polled` holds, and that `note_poll` therefore cannot detect.
void back_off() {
  Fiber& fiber = *running->fiber;
  if (!fiber.has_idled) running->idle(nullptr, 0);
  fiber.has_idled = false;
}

}  // namespace standin
