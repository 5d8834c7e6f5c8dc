#include "multicast.h"

#include <unistd.h>

#include <utility>

#include "grid.h"
#include "link.h"
#include "multimem.h"
#include "stream.h"

namespace standin {

// A multicast address range. Each GPU's memory is opened at the first access, since it may be bound after the mapping.
struct MulticastView {
  const MulticastTeam& team;
  Faults faults;
  std::once_flag opened;
  std::vector<Region*> members;
};

namespace {

static_assert(MOST_MULTICAST_GPUS == MAX_GPUS);
// As on an H100.
constexpr u64 MINIMUM_GRANULARITY = 2 << 20, RECOMMENDED_GRANULARITY = 512 << 20;

MulticastTeam& team_of(const Physical& object) {
  require(object.header->team.devices != 0, "took memory for a multicast object");
  return object.header->team;
}

// The driver's call would wait, for ever if another process has failed.
void require_complete(const MulticastTeam& team, const char* violation) {
  require(u32(__builtin_popcount(team.added)) == team.devices, violation);
}

void open_members(MulticastView& view, Context& context) {
  for (int gpu = 0; gpu < MAX_GPUS; ++gpu) {
    if (!(view.team.added >> gpu & 1)) continue;
    const MulticastTeam::Member& member = view.team.members[gpu];
    const int file = open_memory_of(member.pid, member.file, member.serial);
    // Its process has died.
    if (file < 0) throw ApiError{LAUNCH_FAILED};
    Region* region = new Region{Kind::Imported, &context, gpu};
    map(*region, file, member.bytes);
    publish(region);
    view.members.push_back(region);
  }
}

// Checks one access by the running thread.
MulticastView& view_at(Address at, u32 bytes) {
  Block& block = *running;
  const Region* region = numbered_region(at);
  if (!region || region->kind != Kind::Multicast) block.violate("used multimem on what is not a multicast address");
  if (!region->has_multicast_access) block.violate("used a multicast address that it was given no access to");
  if (block.aliases == Block::Aliases::Unfenced) block.violate("used multimem before an alias fence");
  block.aliases = Block::Aliases::Used;
  MulticastView& view = *region->multicast;
  for (u32 gpus = view.team.added; gpus != 0; gpus &= gpus - 1) {
    if (at - region->base + bytes > view.team.members[__builtin_ctz(gpus)].bytes) {
      block.violate("used multimem where a GPU has bound no memory");
    }
  }
  std::call_once(view.opened, open_members, view, block.context);
  return view;
}

u64 offset_of(Address at) { return at - numbered_region(at)->base; }

}  // namespace

bool has_multicast(const Gpu& gpu) {
  const bool has_switch = machine().most_peers > MAX_GPUS;
  return gpu.vendor == Vendor::Cuda && atoi(&gpu.architecture[3]) >= 90 && !gpu.slice && has_switch;
}

u64 multicast_granularity(const MulticastProperties& properties, bool recommended) {
  if (!has_multicast(current().gpu)) throw ApiError{NOT_SUPPORTED};
  require(properties.devices >= 2 && properties.flags == 0, "a multicast object has flags, or fewer than two devices");
  return recommended ? RECOMMENDED_GRANULARITY : MINIMUM_GRANULARITY;
}

Allocation* create_multicast(const MulticastProperties& properties) {
  const Gpu& gpu = current().gpu;
  require(properties.bytes != 0 && properties.bytes % multicast_granularity(properties, false) == 0,
          "a multicast object is not a multiple of the granularity");
  Allocation* object = create_physical(gpu, 0, properties.handle_types);
  object->physical->header->team.devices = properties.devices;
  object->physical->header->team.bytes = properties.bytes;
  return object;
}

void add_to_multicast(const Allocation& object, const Gpu& gpu) {
  MulticastTeam& team = team_of(*object.physical);
  if (!has_multicast(gpu)) throw ApiError{NOT_SUPPORTED};
  const u32 before = team.added.fetch_or(1u << gpu.number);
  require(!(before >> gpu.number & 1), "added a GPU to a multicast object twice");
  require(u32(__builtin_popcount(before)) < team.devices, "added more GPUs than a multicast object was made for");
}

void bind_to_multicast(const Allocation& object, const Allocation& memory, u64 bytes) {
  synchronized();
  MulticastTeam& team = team_of(*object.physical);
  MemoryHeader& header = *memory.physical->header;
  require_complete(team, "bound memory before every GPU was added");
  require(!memory.physical->is_imported && team.added >> header.home & 1, "bound memory of a GPU that was not added");
  require(bytes != 0 && bytes % MINIMUM_GRANULARITY == 0, "bound memory that is not a multiple of the granularity");
  require(bytes <= header.bytes && bytes <= team.bytes, "bound more than the memory or the multicast object has");
  require(header.handle_types != 0, "bound memory that is not shareable to a multicast object that is");
  MulticastTeam::Member& member = team.members[header.home];
  require(member.bytes == 0, "bound memory where some is bound already");
  member.pid = getpid();
  member.file = memory.physical->file;
  member.serial = header.serial;
  member.bindings = &header.bindings;
  ++header.bindings;
  member.bytes = bytes;
}

void unbind_from_multicast(const Allocation& object, const Gpu& gpu, u64 bytes) {
  synchronized();
  MulticastTeam::Member& member = team_of(*object.physical).members[gpu.number];
  require(member.bytes == bytes && member.pid == u64(getpid()), "unbound other memory than it had bound");
  member.bytes = 0;
  --*member.bindings;
}

void map_multicast(Region& region, const Physical& object) {
  const MulticastTeam& team = team_of(object);
  require_complete(team, "mapped a multicast object before every GPU was added");
  require(team.added >> region.context->gpu.number & 1, "mapped a multicast object for a GPU that was not added");
  region.kind = Kind::Multicast;
  region.multicast = new MulticastView{team, {}, {}, {}};
  for (auto [entry, end] = machine().on_name.equal_range("multimem"); entry != end; ++entry) {
    const Fault* fault = entry->second;
    if (fault->from == ANY_GPU || fault->from == region.context->gpu.number) region.multicast->faults.push_back(fault);
  }
}

void unmap_multicast(Region& region) {
  region.has_multicast_access = false;
  for (Region* member : region.multicast->members) {
    member->references = 0;
    unmap(*member);
  }
  delete std::exchange(region.multicast, nullptr);
}

void alias_fence() { running->aliases = Block::Aliases::Fenced; }

u32 read_multicast(Address from, void* values, u32 bytes, bool has_instruction) {
  if (!has_instruction) running->violate("used a reduction that multimem lacks for this type");
  char* value = static_cast<char*>(values);
  const MulticastView& view = view_at(from, bytes);
  for (const Region* member : view.members)
    read_checked(member->base + offset_of(from), std::exchange(value, value + bytes), bytes);
  return view.members.size();
}

void multimem_store_flag(Address to, u64 flag) {
  for (const Region* member : view_at(to, 8).members) write_flag(member->base + offset_of(to), flag, Order::Relaxed);
}

void pass_switch(Address at, void* value, u32 bytes) {
  Slowdown slow;
  cross(numbered_region(at)->multicast->faults, Traffic::Data, offset_of(at), static_cast<char*>(value), bytes, slow);
  running->clock.now_ns += slow.transfer_ns;
}

// The data leaves the GPU once, and takes as long as its slowest copy. The peers' data comes in beside it.
void write_multicast(Address to, void* value, u32 bytes) {
  const MulticastView& view = view_at(to, bytes);
  pass_switch(to, value, bytes);
  BlockClock& clock = running->clock;
  const BlockClock before = clock;
  BlockClock slowest = clock;
  for (const Region* member : view.members) {
    clock = before;
    write_checked(member->base + offset_of(to), value, bytes);
    if (member->home != running->context.gpu.number && clock.done_ns() >= slowest.done_ns()) slowest = clock;
  }
  clock = slowest;
  for (const Region* member : view.members) clock.receive(running->links[member->home], bytes);
}

}  // namespace standin
