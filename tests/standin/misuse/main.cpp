// Breaks the rule that its argument names, so that a test can see the stand-ins object. "nothing" breaks none.
// It runs from the project's root, on three AMD GPUs whose blocks are four threads wide.
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iterator>

#include "grid.h"
#include "memory.h"
#include "module.h"
#include "primitives.h"
#include "stream.h"

using standin::IpcHandle;

extern "C" {
int hipInit(u32);
int hipSetDevice(int);
int hipExtMallocWithFlags(Address*, size_t, u32);
int hipFree(Address);
int hipIpcGetMemHandle(IpcHandle*, Address);
int hipIpcOpenMemHandle(Address*, IpcHandle, u32);
int hipIpcCloseMemHandle(Address);
int hipModuleLoadData(void**, const char*);
int hipModuleGetFunction(void**, void*, const char*);
int hipStreamCreateWithFlags(void**, u32);
int hipModuleLaunchKernel(void*, u32, u32, u32, u32, u32, u32, u32, void*, void**, void**);
}

static std::string rule;
constexpr u64 BYTES = 2 << 20;

// As long as the arguments of `mark`, whose description it borrows.
struct Args {
  Address own, peer;
};

static void misbehave(const void* block) {
  const Args& args = *static_cast<const Args*>(block);
  if (rule != "no-wait") wait_for_previous_launch();
  store_flag<Order::AcqRel>(args.own + 64, 1);
  rule == "no-acquire" ? load_flag<Order::Relaxed>(args.own + 64) : load_flag<Order::AcqRel>(args.own + 64);
  store(args.peer + 8 * thread_id(), u64(1));
  if (rule == "leave-early" && thread_id() == 2) return;
  block_barrier();
  local_atomic_add(rule == "remote-atomic" ? args.peer : args.own, 1);
  load16(args.own + (rule == "misaligned" ? 8 : rule == "overrun" ? BYTES : 16));
}

static Address allocate() {
  Address address = 0;
  hipExtMallocWithFlags(&address, BYTES, rule == "flag-value" ? 2 : rule == "coarse" ? 0 : 1);
  return address;
}

static void run_kernel(Args args) {
  std::ifstream file(rule == "architecture" ? "kernels/hip/built/data.gfx942.co" : "kernels/hip/built/data.gfx90a.co");
  const std::string image(std::istreambuf_iterator<char>(file), {});
  void *module, *function, *stream;
  if (hipModuleLoadData(&module, image.data()) != 0 || hipModuleGetFunction(&function, module, "mark") != 0) return;
  static_cast<standin::Function*>(function)->entry = new KernelEntry("misbehave", sizeof args, misbehave);
  for (int i = 0; i < (rule == "queues" ? 5 : 4); ++i) hipStreamCreateWithFlags(&stream, 1);
  size_t bytes = sizeof args - (rule == "arguments" ? 8 : 0);
  void* extra[] = {(void*)1, &args, (void*)2, &bytes, (void*)3};
  if (rule == "wrong-device") hipSetDevice(2);
  if (rule == "no-wait") {
    standin::queue_launch(stream, *static_cast<standin::Function*>(function), {1, 4, true}, &args, bytes);
  } else {
    hipModuleLaunchKernel(function, 1, 1, 1, 4, 1, 1, 0, stream, nullptr, extra);
  }
  static_cast<standin::Stream*>(stream)->finish();
}

struct Offer {
  IpcHandle handle;
  Address address;
};

// A pipe carries the offer one way, and by closing tells the other way that the importer is done.
static void exporter(int offers, int done) {
  Offer offer{{}, allocate()};
  hipIpcGetMemHandle(&offer.handle, offer.address);
  if (Address own; rule == "own-handle") hipIpcOpenMemHandle(&own, offer.handle, 1);
  if (char none; write(offers, &offer, sizeof offer) > 0 && read(done, &none, 1) == 0) hipFree(offer.address);
}

static void importer(int offers, int done) {
  Offer offer;
  Args args{allocate(), 0};
  if (read(offers, &offer, sizeof offer) <= 0) return;
  if (hipIpcOpenMemHandle(&args.peer, offer.handle, rule == "open-flag" ? 0 : 1) != 0) return;
  if (rule == "freed") hipFree(args.own);
  run_kernel({args.own, rule == "unmapped" ? offer.address : args.peer});
  if (rule != "free-first") hipIpcCloseMemHandle(args.peer);
  close(done);
  wait(nullptr);
}

int main(int, char** arguments) {
  rule = arguments[1];
  int offers[2], done[2];
  if (pipe(offers) != 0 || pipe(done) != 0) return 1;
  const bool exports = fork() == 0;
  hipInit(0);
  if (rule != "no-device") hipSetDevice(exports);
  if (exports) close(done[1]);
  exports ? exporter(offers[1], done[0]) : importer(offers[0], done[1]);
  _exit(0);
}
