#include "vmm.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "multicast.h"
#include "stream.h"

namespace standin {
namespace {

constexpr u32 PINNED = 1, HIP_UNCACHED = 0x40000000, ON_DEVICE = 1, READ_WRITE = 3;
// Before 7.1 HIP has no uncached type, and takes a pointer to a file descriptor. Before 7.13 it ignores that type.
constexpr u32 HIP_7_1 = 70100000, HIP_7_13 = 71300000;

struct FabricHandle {
  u64 pid, file, serial, channel, clique, unused[3];
};

struct Reservation {
  u64 bytes;
  // Null while nothing is mapped there.
  std::shared_ptr<Physical> physical;
};

std::mutex& lock = *new std::mutex;
std::map<Address, Reservation>& reservations = *new std::map<Address, Reservation>;

u64 granularity_of(const Gpu& gpu) { return gpu.vendor == Vendor::Cuda ? 2 << 20 : 4096; }

u64 clique() {
  const char* own = getenv("STANDIN_CLIQUE");
  return own ? atoi(own) : 0;
}

u64 imex_channel() {
  const char* own = getenv("STANDIN_IMEX_CHANNEL");
  if (!own && !machine().imex) throw ApiError{NOT_PERMITTED};
  return own ? atoi(own) : 0;
}

void require_handle_type(const Gpu& gpu, u32 type) {
  require(type == FILE_DESCRIPTOR || type == FABRIC, "a handle type is neither a file descriptor nor a fabric handle");
  if (type != FABRIC) return;
  if (!has_fabric_handles(gpu)) throw ApiError{NOT_SUPPORTED};
  imex_channel();
}

const Gpu& gpu_at(Vendor vendor, Location location) {
  require(location.type == ON_DEVICE, "a location is not a device");
  return context_of(vendor, location.device).gpu;
}

Reservation& reservation_at(Address address, u64 bytes, const char* action) {
  const auto found = reservations.find(address);
  if (found == reservations.end() || found->second.bytes != bytes) {
    violate(INVALID_VALUE, std::string("tried to ") + action + " what is not one whole address range");
  }
  return found->second;
}

// The file behind a shareable handle, or -1.
int open_shared(void* from, u32 handle_type) {
  if (handle_type == FILE_DESCRIPTOR) {
    const bool by_pointer = current().gpu.vendor == Vendor::Hip && machine().hip_version < HIP_7_1;
    require(by_pointer == (u64(from) >> 20 != 0), "confused a file descriptor with a pointer to one");
    return open_file_of(0, by_pointer ? *static_cast<int*>(from) : u64(from));
  }
  FabricHandle handle;
  memcpy(&handle, from, sizeof handle);
  if (handle.channel != imex_channel()) throw ApiError{NOT_PERMITTED};
  if (handle.clique != clique()) throw ApiError{INVALID_DEVICE};
  return open_memory_of(handle.pid, handle.file, handle.serial);
}

}  // namespace

Physical::Physical(int file, bool is_imported)
    : file(file),
      is_imported(is_imported),
      header(static_cast<MemoryHeader*>(mmap(nullptr, HEADER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0))) {
  if (is_imported) flock(file, LOCK_SH);
}

// A driver would keep the memory for its importers. Our rule is that they close first, however it is shared.
Physical::~Physical() {
  if (!is_imported && header->bindings != 0) note_violation("freed memory that was still bound to a multicast object");
  if (!is_imported && header->team.devices == 0) retire_memory(file, *header, header->home, header->bytes);
  munmap(header, HEADER_BYTES);
  close(file);
}

bool has_fabric_handles(const Gpu& gpu) {
  return gpu.vendor == Vendor::Cuda && atoi(&gpu.architecture[3]) >= 90 && machine().cuda_version >= 12030;
}

u64 allocation_granularity(Vendor vendor, const AllocationProperties& properties) {
  const bool may_be_uncached = vendor == Vendor::Hip && machine().hip_version >= HIP_7_1;
  require(properties.type == PINNED || (may_be_uncached && properties.type == HIP_UNCACHED), "an unknown memory type");
  const bool has_other_flags = properties.compression || memcmp(properties.other_flags, "\0\0\0\0\0", 6) != 0;
  require(!properties.windows_metadata && !has_other_flags, "an allocation's unused properties are not zero");
  return granularity_of(gpu_at(vendor, properties.location));
}

Allocation* create_physical(const Gpu& gpu, u64 bytes, u32 handle_types) {
  if (handle_types != 0) require_handle_type(gpu, handle_types);
  if (bytes > machine().free_bytes(gpu)) throw ApiError{OUT_OF_MEMORY};
  const auto physical = std::make_shared<Physical>(create_memory(gpu, bytes), false);
  MemoryHeader& header = *physical->header;
  header.serial = fresh_serial();
  header.bytes = bytes;
  header.home = gpu.number;
  header.handle_types = handle_types;
  return create<Allocation>(physical);
}

Allocation* create_allocation(Vendor vendor, u64 bytes, const AllocationProperties& properties) {
  const Context& context = synchronized();
  const Gpu& gpu = context.gpu;
  require(bytes != 0 && bytes % allocation_granularity(vendor, properties) == 0,
          "created memory that is not a multiple of the granularity");
  require(&gpu_at(vendor, properties.location) == &gpu, "created memory on another GPU than the current one");
  Allocation* allocation = create_physical(gpu, bytes, properties.handle_types);
  const bool is_uncached = properties.type == HIP_UNCACHED && machine().hip_version >= HIP_7_13;
  allocation->physical->header->coarse = vendor == Vendor::Hip && !is_uncached;
  return allocation;
}

void release_allocation(Allocation& allocation) {
  unregister_handle(&allocation);
  allocation.physical.reset();
}

void export_allocation(void* to, const Allocation& allocation, u32 handle_type) {
  const Physical& physical = *allocation.physical;
  require(physical.header->handle_types == handle_type, "exported a handle type that was not requested at creation");
  require_handle_type(current().gpu, handle_type);
  if (handle_type == FILE_DESCRIPTOR) return void(*static_cast<int*>(to) = open_file_of(0, physical.file));
  const FabricHandle handle{u64(getpid()), u64(physical.file), physical.header->serial, imex_channel(), clique(), {}};
  memcpy(to, &handle, sizeof handle);
}

Allocation* import_allocation(void* from, u32 handle_type) {
  const Gpu& gpu = synchronized().gpu;
  require_handle_type(gpu, handle_type);
  const int file = open_shared(from, handle_type);
  if (file < 0) throw ApiError{INVALID_HANDLE};
  const auto physical = std::make_shared<Physical>(file, true);
  const MemoryHeader* header = physical->header;
  require(header != MAP_FAILED && header->handle_types == handle_type, "imported what was not exported so");
  for (const Fault* fault : machine().on_link[IMPORT][header->home][gpu.number]) fault->fires();
  return create<Allocation>(physical);
}

Address reserve_addresses(u64 bytes, u64 alignment) {
  require(bytes != 0 && bytes % 4096 == 0, "reserved addresses that are not whole pages");
  require((alignment & (alignment - 1)) == 0, "an alignment is not a power of two");
  Region* region = new Region{Kind::Reserved, &current(), current().gpu.number};
  region->is_virtual = true;
  region->references = 0;
  const Address address = publish(region);
  const std::lock_guard guard(lock);
  reservations[address].bytes = bytes;
  return address;
}

void free_addresses(Address address, u64 bytes) {
  const std::lock_guard guard(lock);
  require(!reservation_at(address, bytes, "free").physical, "freed addresses at which memory is still mapped");
  reservations.erase(address);
}

void map_allocation(Address address, u64 bytes, const Allocation& allocation) {
  Context& context = synchronized();
  const Physical& physical = *allocation.physical;
  const MemoryHeader& header = *physical.header;
  const std::lock_guard guard(lock);
  Reservation& reservation = reservation_at(address, bytes, "map");
  require(!reservation.physical, "mapped memory at addresses that are already in use");
  const bool is_multicast = header.team.devices != 0;
  require(bytes == (is_multicast ? header.team.bytes : header.bytes), "mapped another size than the allocation has");
  Region& region = *numbered_region(address);
  region.context = &context;
  if (is_multicast) {
    map_multicast(region, physical);
  } else {
    region.kind = physical.is_imported ? Kind::Imported : Kind::Device;
    region.home = header.home;
    region.coarse = header.coarse;
    map(region, open_file_of(0, physical.file), bytes);
  }
  reservation.physical = allocation.physical;
}

void unmap_allocation(Address address, u64 bytes) {
  synchronized();
  const std::lock_guard guard(lock);
  Reservation& reservation = reservation_at(address, bytes, "unmap");
  require(reservation.physical != nullptr, "unmapped addresses at which nothing is mapped");
  Region& region = *numbered_region(address);
  if (region.references.exchange(0) != 0 && region.kind == Kind::Imported) disconnect(*region.context, region.home);
  region.kind == Kind::Multicast ? unmap_multicast(region) : unmap(region);
  region.kind = Kind::Reserved;
  reservation.physical.reset();
}

void set_access(Address address, u64 bytes, const AccessRights& access) {
  Context& context = synchronized();
  const std::lock_guard guard(lock);
  require(reservation_at(address, bytes, "give access to").physical != nullptr, "gave access before mapping");
  require(&gpu_at(context.gpu.vendor, access.location) == &context.gpu, "gave access to another GPU than the current");
  require(access.rights == READ_WRITE, "the stand-in lacks other rights than to read and write");
  Region& region = *numbered_region(address);
  if (region.kind == Kind::Multicast) return void(region.has_multicast_access = true);
  if (region.references != 0) return;
  if (region.kind == Kind::Imported) connect(context, region.home);
  region.references = 1;
}

}  // namespace standin
