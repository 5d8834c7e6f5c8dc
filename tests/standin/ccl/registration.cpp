// The calls that came with 2.19 and 2.27, which the old build of the library lacks.
// With the fault `Lost`, a registration succeeds and gives no handle, as the real one does where it cannot register.
#include "communicator.h"

using namespace standin;
using namespace standin::ccl;

namespace {

struct Registration : Object {
  Registration(const Communicator& communicator, Address address) : communicator(communicator), address(address) {}
  const Communicator& communicator;
  const Address address;
};

int register_buffer(const Faults& faults, Communicator& communicator, Address address, size_t bytes, void** handle) {
  checked_region(communicator.context, address, bytes);
  *handle = has(faults, Effect::Lost) ? nullptr : create<Registration>(communicator, address);
  return SUCCESS;
}

int deregister_buffer(void* communicator, void* handle) {
  Registration& registration = live<Registration>(handle, "registration");
  if (&registration.communicator != &ready(communicator))
    violate(INVALID_VALUE, "deregistered with another communicator");
  if (numbered_region(registration.address)->references == 0)
    violate(INVALID_VALUE, "freed memory that was registered");
  unregister_handle(&registration);
  return SUCCESS;
}

// Every rank must make a window's call, with the same size.
void agree_on_window(Communicator& communicator, size_t bytes) {
  Bytes nothing;
  std::vector<Message> all;
  for (int peer = 0; peer < communicator.ranks; ++peer)
    all.push_back({peer, "a window of " + std::to_string(bytes), &nothing});
  synchronized();
  communicator.exchange(all, all);
}

}  // namespace

extern "C" {

int ncclMemAlloc(Address* address, size_t bytes) {
  return enter(__func__, [&](auto) { return *address = allocate(bytes, Kind::Device), SUCCESS; });
}

int ncclMemFree(Address address) {
  return enter(__func__, [&](auto) { return release(address), SUCCESS; });
}

int ncclCommRegister(void* communicator, Address address, size_t bytes, void** handle) {
  return enter(__func__, [&](const Faults& faults) {
    return register_buffer(faults, ready(communicator), address, bytes, handle);
  });
}

int ncclCommDeregister(void* communicator, void* handle) {
  return enter(__func__, [&](auto) { return deregister_buffer(communicator, handle); });
}

int ncclCommWindowRegister(void* communicator, Address address, size_t bytes, void** handle, int flags) {
  return enter(__func__, [&](const Faults& faults) {
    if (address % 4096 != 0 || flags > 1) fail(INVALID_ARGUMENT, "a window must start on a page");
    agree_on_window(ready(communicator), bytes);
    return register_buffer(faults, ready(communicator), address, bytes, handle);
  });
}

int ncclCommWindowDeregister(void* communicator, void* handle) {
  return enter(__func__, [&](auto) { return deregister_buffer(communicator, handle); });
}
}
