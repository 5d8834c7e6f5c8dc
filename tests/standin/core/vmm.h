// Virtual memory management: physical memory as a handle, address ranges, and the mappings between the two.
//
// A process has an IMEX channel if the machine does, or if STANDIN_IMEX_CHANNEL gives it a number.
// STANDIN_CLIQUE numbers its NVLink domain, by default 0. A fabric handle opens only where both match the exporter's.
#pragma once
#include <memory>

#include "memory.h"

namespace standin {

enum HandleType : u32 { FILE_DESCRIPTOR = 1, FABRIC = 8 };

struct Location {
  u32 type;
  int device;
};

struct AllocationProperties {
  u32 type, handle_types;
  Location location;
  void* windows_metadata;
  unsigned char compression, rdma_capable, other_flags[6];
};

struct AccessRights {
  Location location;
  u32 rights;
};

// One process's hold on physical memory, or on a multicast object. Its handle and each of its mappings keep it alive.
struct Physical {
  Physical(int file, bool is_imported);
  ~Physical();
  const int file;
  const bool is_imported;
  MemoryHeader* const header;
};

struct Allocation : Object {
  explicit Allocation(std::shared_ptr<Physical> physical) : physical(physical) {}
  std::shared_ptr<Physical> physical;
};

bool has_fabric_handles(const Gpu& gpu);
Allocation* create_physical(const Gpu& gpu, u64 bytes, u32 handle_types);

u64 allocation_granularity(Vendor vendor, const AllocationProperties& properties);
Allocation* create_allocation(Vendor vendor, u64 bytes, const AllocationProperties& properties);
void release_allocation(Allocation& allocation);
void export_allocation(void* to, const Allocation& allocation, u32 handle_type);
Allocation* import_allocation(void* from, u32 handle_type);

Address reserve_addresses(u64 bytes, u64 alignment);
void free_addresses(Address address, u64 bytes);
void map_allocation(Address address, u64 bytes, const Allocation& allocation);
void unmap_allocation(Address address, u64 bytes);
void set_access(Address address, u64 bytes, const AccessRights& access);

}  // namespace standin
