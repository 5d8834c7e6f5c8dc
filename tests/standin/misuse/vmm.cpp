// Breaks the rule of virtual memory or multicast that its argument names. "nothing" breaks none.
// It runs from the project's root, on two NVIDIA GPUs with an NVSwitch and IMEX.
#include <unistd.h>

#include <fstream>
#include <iterator>

#include "module.h"
#include "multicast.h"
#include "multimem.h"
#include "stream.h"

using standin::AccessRights, standin::AllocationProperties, standin::MulticastProperties;

extern "C" {
int cuInit(u32);
int cuDevicePrimaryCtxRetain(void**, int);
int cuCtxSetCurrent(void*);
int cuMemCreate(void**, size_t, const AllocationProperties*, u64);
int cuMemRelease(void*);
int cuMemAddressReserve(Address*, size_t, size_t, Address, u64);
int cuMemAddressFree(Address, size_t);
int cuMemMap(Address, size_t, size_t, void*, u64);
int cuMemUnmap(Address, size_t);
int cuMemSetAccess(Address, size_t, const AccessRights*, size_t);
int cuMemExportToShareableHandle(void*, void*, u32, u64);
int cuMemFree_v2(Address);
int cuMulticastCreate(void**, const MulticastProperties*);
int cuMulticastAddDevice(void*, int);
int cuMulticastBindMem(void*, size_t, void*, size_t, size_t, u64);
int cuMulticastUnbind(void*, int, size_t, size_t);
int cuModuleLoadData(void**, const char*);
int cuModuleGetFunction(void**, void*, const char*);
int cuStreamCreate(void**, u32);
int cuLaunchKernel(void*, u32, u32, u32, u32, u32, u32, u32, void*, void**, void**);
}

static std::string rule;
constexpr u64 BYTES = 2 << 20, OBJECT_BYTES = 2 * BYTES;

// As long as the arguments of `mark`, whose description it borrows.
struct Args {
  Address own, all;
};

static void misbehave(const void* block) {
  const Args& args = *static_cast<const Args*>(block);
  store(rule == "plain-store" ? args.all : args.own, 1u);
  if (rule != "no-fence-before") alias_fence();
  const u32 sum = multimem_load_reduce<F32, u32>(args.all, rule == "f32-max" ? Reduce::Max : Reduce::Sum);
  multimem_store(rule == "unicast" ? args.own : rule == "unbound" ? args.all + BYTES : args.all, sum);
  if (rule != "no-fence-after") alias_fence();
  store_flag<Order::AcqRel>(args.own + 64, 1);
}

static void run_kernel(Args args) {
  std::ifstream file("kernels/cuda/built/data.sm_90.ptx");
  const std::string image(std::istreambuf_iterator<char>(file), {});
  void *module, *function, *stream, *parameters[] = {&args};
  if (cuModuleLoadData(&module, image.c_str()) != 0 || cuModuleGetFunction(&function, module, "mark") != 0) return;
  static_cast<standin::Function*>(function)->entry = new KernelEntry("misbehave", sizeof args, misbehave);
  cuStreamCreate(&stream, 1);
  cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, parameters, nullptr);
  static_cast<standin::Stream*>(stream)->finish();
}

// An error ends the program, so that one broken rule does not break others.
static void must(int code) {
  if (code != 0) _exit(0);
}

static void* create_on(int device) {
  void *context, *memory;
  cuDevicePrimaryCtxRetain(&context, device);
  cuCtxSetCurrent(context);
  const AllocationProperties properties{1, rule == "unshareable" ? 0u : 1u, {1, device}, nullptr, 0, 0, {}};
  must(cuMemCreate(&memory, rule == "granularity" ? 4096 : BYTES, &properties, 0));
  return memory;
}

static Address map(void* handle, u64 bytes, bool with_access) {
  Address address;
  const AccessRights access{{1, 0}, 3};
  cuMemAddressReserve(&address, bytes, 0, 0, 0);
  must(cuMemMap(address, bytes, 0, handle, 0));
  if (with_access) cuMemSetAccess(address, bytes, &access, 1);
  return address;
}

int main(int, char** arguments) {
  rule = arguments[1];
  cuInit(0);
  void* const other = create_on(1);
  void* const memory = create_on(0);
  if (char handle[64]; rule == "handle-type") must(cuMemExportToShareableHandle(handle, memory, 8, 0));
  const Address own = map(memory, BYTES, rule != "no-access");

  void* object;
  const MulticastProperties properties{2, rule == "object-size" ? BYTES / 2 : OBJECT_BYTES, 1, 0};
  must(cuMulticastCreate(&object, &properties));
  cuMulticastAddDevice(object, 0);
  if (rule == "map-early") map(object, OBJECT_BYTES, true);
  if (rule != "bind-early") must(cuMulticastAddDevice(object, rule == "add-twice" ? 0 : 1));
  for (void* bound : {memory, other})
    must(cuMulticastBindMem(object, 0, bound, 0, rule == "bind-size" ? 4096 : BYTES, 0));
  run_kernel({own, map(object, OBJECT_BYTES, rule != "no-multicast-access")});

  if (rule != "still-bound") must(cuMulticastUnbind(object, 0, 0, rule == "unbind-size" ? OBJECT_BYTES : BYTES));
  if (rule == "legacy-free") must(cuMemFree_v2(own));
  if (rule != "still-mapped") must(cuMemUnmap(own, rule == "unmap-part" ? BYTES / 2 : BYTES));
  cuMemAddressFree(own, BYTES);
  for (int times = rule == "release-twice" ? 2 : 1; times > 0; --times) cuMemRelease(memory);
  _exit(0);
}
