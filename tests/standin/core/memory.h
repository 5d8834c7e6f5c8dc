// Device memory. A device address encodes a process tag, a region's number and an offset. So the host cannot
// dereference one, another process's is invalid here, and a freed one is never reused.
#pragma once
#include "context.h"

namespace standin {

enum class Kind { Device, Managed, Imported, Pinned, Registered, Reserved, Multicast };

constexpr u64 HEADER_BYTES = 65536;

// The GPUs of a multicast object, and the memory that each has bound to it.
struct MulticastTeam {
  // 0 where the handle is not that of a multicast object.
  u32 devices;
  u64 bytes;
  // A bit for each GPU.
  std::atomic<u32> added;
  struct Member {
    u64 pid, file, serial;
    // In the member's own process.
    u32* bindings;
    std::atomic<u64> bytes;
  } members[MAX_GPUS];
};
struct MulticastView;

// Precedes an allocation's data in its memory file, so that importers see it too.
struct MemoryHeader {
  u64 serial;
  std::atomic<bool> freed;
  // The rest is for VMM, where an importer gets only a file descriptor and must read the properties from here.
  bool coarse;
  int home;
  u32 handle_types, bindings;
  u64 bytes;
  MulticastTeam team;
};

struct Region {
  Kind kind;
  Context* context;
  // The GPU that holds the memory, or HOST.
  int home;
  // AMD's default, which is coherent only between kernels.
  bool coarse = false;
  // Mapped by virtual memory management. It has no references until access is given.
  bool is_virtual = false;
  // A multicast address never has references, so that no plain access reaches it.
  bool has_multicast_access = false;
  MulticastView* multicast = nullptr;
  int file = -1;
  MemoryHeader* header = nullptr;
  char* data = nullptr;
  u64 bytes = 0;
  // XOR_MASK for device memory, and 0 for host memory.
  u64 xor_mask = 0;
  Address base = 0;
  // The same in every process that maps this memory, and different for all other memory.
  u64 identity = 0;
  std::atomic<u32> references{1};
};

constexpr u32 OFFSET_BITS = 36, MAX_REGIONS = 1 << 20;
extern std::atomic<Region*> regions[MAX_REGIONS];

inline Region* numbered_region(Address at) { return regions[(at >> OFFSET_BITS) % MAX_REGIONS]; }

[[noreturn]] void refuse_access(const Context& user, Address at, u64 bytes);

// The region that holds the range. It is a violation if `user` may not access it.
inline Region& checked_region(const Context& user, Address at, u64 bytes) {
  Region* region = numbered_region(at);
  const bool usable = region && region->references != 0 && at - region->base < region->bytes &&
                      bytes <= region->bytes - (at - region->base) &&
                      (region->context == &user || region->home == HOST) &&
                      !(region->kind == Kind::Imported && region->header->freed);
  if (!usable) refuse_access(user, at, bytes);
  return *region;
}

struct IpcHandle {
  u64 pid, file, serial, bytes, home, coarse, unused[2];
};

Address allocate(u64 bytes, Kind kind, bool fine_grained = false);
void release(Address address);
IpcHandle export_memory(Address address);
Address import_memory(const IpcHandle& handle);
void close_import(Address address);

void* allocate_host(u64 bytes);
void register_host(void* pointer, u64 bytes);
void release_host(void* pointer, Kind kind);
// 0 unless the pointer lies in pinned memory.
Address address_of_host(const void* pointer);

// Opens a memory file that a process holds. This one may be named as 0, which is right in any PID namespace.
int open_file_of(u64 pid, u64 file);

// The rest is shared with vmm.cpp and multicast.cpp.

// Gives the region its device address, and returns that.
Address publish(Region* region);
void map(Region& region, int file, u64 bytes);
void unmap(Region& region);
u64 fresh_serial();
// Returns the memory file's descriptor.
int create_memory(const Gpu& gpu, u64 bytes);
void retire_memory(int file, MemoryHeader& header, int home, u64 bytes);
// -1 unless the file is still that allocation's.
int open_memory_of(u64 pid, u64 file, u64 serial);
// Counts an allocation of the GPU `owner` as open, unless the driver refuses that peer.
void connect(Context& context, int owner);
void disconnect(Context& context, int owner);

}  // namespace standin
