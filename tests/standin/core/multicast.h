// Multicast objects, on a machine with an NVSwitch. A fault on the call "multimem" applies to the data in the switch.
#pragma once
#include "vmm.h"

namespace standin {

struct MulticastProperties {
  u32 devices;
  u64 bytes, handle_types, flags;
};

bool has_multicast(const Gpu& gpu);

u64 multicast_granularity(const MulticastProperties& properties, bool recommended);
Allocation* create_multicast(const MulticastProperties& properties);
void add_to_multicast(const Allocation& object, const Gpu& gpu);
void bind_to_multicast(const Allocation& object, const Allocation& memory, u64 bytes);
void unbind_from_multicast(const Allocation& object, const Gpu& gpu, u64 bytes);

// What `map_allocation` and `unmap_allocation` do when the handle is a multicast object.
void map_multicast(Region& region, const Physical& object);
void unmap_multicast(Region& region);

}  // namespace standin
