#include "memory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "device.h"
#include "stream.h"
#include "waiting.h"

namespace standin {

std::atomic<Region*> regions[MAX_REGIONS];

namespace {

constexpr u64 IPC_GRANULE = 2 << 20;

std::mutex& lock = *new std::mutex;
std::mutex& peers_lock = *new std::mutex;
std::map<const char*, Region*>& pinned = *new std::map<const char*, Region*>;
std::map<u64, Region*>& imported = *new std::map<u64, Region*>;

Region& region_at(Address address, const char* action) {
  Region* region = numbered_region(address);
  if (!region || region->base != address || region->references == 0) {
    violate(INVALID_VALUE, std::string("tried to ") + action + " an address that starts no live allocation");
  }
  if (region->is_virtual)
    violate(INVALID_VALUE, std::string("tried to ") + action + " virtual memory by a legacy call");
  require_current(*region->context, "memory");
  return *region;
}

// A peer need not be visible.
void check_peer(Context& context, const Gpu& owner) {
  const Gpu& gpu = context.gpu;
  if (&owner == &gpu) return;
  const bool amd = gpu.vendor == Vendor::Hip;
  if (owner.vendor != gpu.vendor) violate(INVALID_VALUE, "opened memory of the other vendor");
  if (!machine().can_access(gpu, owner)) throw ApiError{amd ? INVALID_DEVICE_POINTER : PEER_ACCESS_UNSUPPORTED};
  const size_t others =
      context.imports.size() - context.imports.count(gpu.number) - context.imports.count(owner.number);
  if (!amd && others >= machine().most_peers) throw ApiError{TOO_MANY_PEERS};
}

// The file that is mapped at an address, if any.
struct Backing {
  u32 major_device = 0;
  u64 inode = 0;
};

Backing backing_of(const void* pointer) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    u64 start, end;
    Backing file;
    const int fields =
        sscanf(line.c_str(), "%llx-%llx %*s %*s %x:%*x %llu", &start, &end, &file.major_device, &file.inode);
    if (fields == 4 && start <= u64(pointer) && u64(pointer) < end) return file;
  }
  return {};
}

Region* pinned_overlapping(const char* start, u64 bytes) {
  const auto after = pinned.lower_bound(start + bytes);
  Region* region = after == pinned.begin() ? nullptr : std::prev(after)->second;
  return region && region->data + region->bytes > start ? region : nullptr;
}

void pin(void* pointer, u64 bytes, Kind kind) {
  Region* region = new Region{kind, &current(), HOST};
  region->data = static_cast<char*>(pointer);
  region->bytes = bytes;
  if (const u64 inode = backing_of(pointer).inode) region->identity = inode << 1 | 1;
  const std::lock_guard guard(lock);
  if (pinned_overlapping(region->data, bytes)) violate(ALREADY_REGISTERED, "pinned the same host memory twice");
  pinned[region->data] = region;
  publish(region);
}

}  // namespace

Address publish(Region* region) {
  static std::atomic<u64> count{0};
  const u64 number = ++count;
  if (number >= MAX_REGIONS) abort();
  region->base = u64(1 + getpid() % 127) << 56 | number << OFFSET_BITS;
  if (region->identity == 0) region->identity = region->base;
  regions[number] = region;
  return region->base;
}

void map(Region& region, int file, u64 bytes) {
  void* start = mmap(nullptr, HEADER_BYTES + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) throw ApiError{OUT_OF_MEMORY};
  struct stat status;
  fstat(file, &status);
  region.identity = status.st_ino << 1;
  region.file = file;
  region.header = static_cast<MemoryHeader*>(start);
  region.data = static_cast<char*>(start) + HEADER_BYTES;
  region.bytes = bytes;
  region.xor_mask = XOR_MASK;
}

void unmap(Region& region) {
  munmap(region.header, HEADER_BYTES + region.bytes);
  close(region.file);
}

u64 fresh_serial() { return now_ns() << 16 | u16(getpid()); }

int create_memory(const Gpu& gpu, u64 bytes) {
  const int file = memfd_create("device memory", MFD_CLOEXEC);
  if (ftruncate(file, HEADER_BYTES + bytes) != 0) throw ApiError{OUT_OF_MEMORY};
  machine().process->used_bytes[gpu.number] += bytes;
  return file;
}

void retire_memory(int file, MemoryHeader& header, int home, u64 bytes) {
  // An importer holds a shared lock until it closes the memory or dies.
  if (flock(file, LOCK_EX | LOCK_NB) != 0) {
    note_violation("GPU " + std::to_string(home) + " freed memory that an importer still had open");
  }
  header.freed = true;
  machine().process->used_bytes[home] -= bytes;
}

void connect(Context& context, int owner) {
  const std::lock_guard guard(peers_lock);
  check_peer(context, machine().gpus[owner]);
  ++context.imports[owner];
}

void disconnect(Context& context, int owner) {
  const std::lock_guard guard(peers_lock);
  if (--context.imports[owner] == 0) context.imports.erase(owner);
}

void refuse_access(const Context& user, Address at, u64 bytes) {
  const Region* region = numbered_region(at);
  std::string what = "memory that this process never mapped";
  if (region && region->kind == Kind::Multicast) {
    what = "a multicast address without multimem";
  } else if (region && region->base >> OFFSET_BITS == at >> OFFSET_BITS) {
    const u64 end = at - region->base + bytes;
    const bool is_mapped = region->is_virtual && region->kind != Kind::Reserved;
    what = region->references == 0
               ? (is_mapped ? "memory that it was given no access to" : "memory that was freed or closed")
           : end > region->bytes      ? "byte " + std::to_string(end - 1) + " of " + std::to_string(region->bytes)
           : region->context != &user ? "memory that was mapped only for another GPU"
                                      : "memory that its exporter had freed";
  }
  violate(ILLEGAL_ADDRESS, "GPU " + std::to_string(user.gpu.number) + " touched " + what);
}

Address allocate(u64 bytes, Kind kind, bool fine_grained) {
  Context& context = synchronized();
  const Gpu& gpu = context.gpu;
  if (bytes == 0) violate(INVALID_VALUE, "allocated no bytes");
  if (bytes > machine().free_bytes(gpu)) {
    if (kind == Kind::Managed)
      violate(OUT_OF_MEMORY, "asked for more managed memory than is free, which can hang a GPU");
    throw ApiError{OUT_OF_MEMORY};
  }
  Region* region = new Region{kind, &context, gpu.number};
  region->coarse = gpu.vendor == Vendor::Hip && !(fine_grained && context.has_fine_grained_memory);
  map(*region, create_memory(gpu, bytes), bytes);
  return publish(region);
}

void release(Address address) {
  synchronized();
  Region& region = region_at(address, "free");
  if (region.kind != Kind::Device && region.kind != Kind::Managed)
    violate(INVALID_VALUE, "freed what it had only mapped");
  retire_memory(region.file, *region.header, region.home, region.bytes);
  region.references = 0;
  unmap(region);
}

IpcHandle export_memory(Address address) {
  const Region& region = region_at(address, "export");
  if (region.kind != Kind::Device) violate(INVALID_VALUE, "exported what is not plain device memory");
  if (region.bytes % IPC_GRANULE != 0) note_violation("exported part of a 2 MiB block, which exposes all of it");
  if (region.header->serial == 0) region.header->serial = fresh_serial();
  return {u64(getpid()), u64(region.file), region.header->serial, region.bytes, u64(region.home), region.coarse, {}};
}

int open_file_of(u64 pid, u64 file) {
  const std::string process = pid == 0 ? "self" : std::to_string(pid);
  return open(("/proc/" + process + "/fd/" + std::to_string(file)).c_str(), O_RDWR | O_CLOEXEC);
}

int open_memory_of(u64 pid, u64 file, u64 serial) {
  const int opened = open_file_of(pid, file);
  if (u64 found; pread(opened, &found, sizeof found, 0) == sizeof found && found == serial) return opened;
  close(opened);
  return -1;
}

Address import_memory(const IpcHandle& handle) {
  Context& context = synchronized();
  if (handle.bytes == 0 || handle.home >= machine().gpus.size()) violate(INVALID_VALUE, "opened a made-up IPC handle");
  if (handle.pid == u64(getpid())) violate(INVALID_CONTEXT, "a process opened its own IPC handle");
  for (const Fault* fault : machine().on_link[IMPORT][handle.home][context.gpu.number]) fault->fires();

  const std::lock_guard guard(lock);
  if (const auto open = imported.find(handle.serial); open != imported.end() && open->second->context == &context) {
    ++open->second->references;
    return open->second->base;
  }
  connect(context, handle.home);
  const int file = open_memory_of(handle.pid, handle.file, handle.serial);
  if (file < 0) {
    disconnect(context, handle.home);
    throw ApiError{INVALID_HANDLE};
  }
  flock(file, LOCK_SH);
  Region* region = new Region{Kind::Imported, &context, int(handle.home), handle.coarse != 0};
  map(*region, file, handle.bytes);
  imported[handle.serial] = region;
  return publish(region);
}

void close_import(Address address) {
  Context& context = synchronized();
  Region& region = region_at(address, "close");
  if (region.kind != Kind::Imported) violate(INVALID_VALUE, "closed memory that it had not imported");
  const std::lock_guard guard(lock);
  if (--region.references != 0) return;
  disconnect(context, region.home);
  imported.erase(region.header->serial);
  unmap(region);
}

void* allocate_host(u64 bytes) {
  synchronized();
  void* pointer = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pointer == MAP_FAILED) throw ApiError{OUT_OF_MEMORY};
  memset(pointer, char(XOR_MASK), std::min(bytes, HEADER_BYTES));
  pin(pointer, bytes, Kind::Pinned);
  return pointer;
}

void register_host(void* pointer, u64 bytes) {
  if (!pointer || bytes == 0) violate(INVALID_VALUE, "pinned no bytes");
  // NVIDIA's driver pins no page that a disk backs.
  if (synchronized().gpu.vendor == Vendor::Cuda && backing_of(pointer).major_device != 0) throw ApiError{INVALID_VALUE};
  log_call("pin", &current().gpu, std::to_string(bytes));
  pin(pointer, bytes, Kind::Registered);
}

void release_host(void* pointer, Kind kind) {
  synchronized();
  const std::lock_guard guard(lock);
  const auto found = pinned.find(static_cast<char*>(pointer));
  if (found == pinned.end() || found->second->kind != kind) violate(NOT_REGISTERED, "unpinned what was not pinned so");
  found->second->references = 0;
  if (kind == Kind::Pinned) munmap(pointer, found->second->bytes);
  pinned.erase(found);
}

Address address_of_host(const void* pointer) {
  const std::lock_guard guard(lock);
  const Region* region = pinned_overlapping(static_cast<const char*>(pointer), 1);
  return region ? region->base + (static_cast<const char*>(pointer) - region->data) : 0;
}

}  // namespace standin
