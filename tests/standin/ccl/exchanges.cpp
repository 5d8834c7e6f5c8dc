// The collectives that NCCL has had since 2.28. An old library is built without this file.
#include "operation.h"

using namespace standin;
using namespace standin::ccl;

extern "C" {

int ncclAlltoAll(Address input, Address output, size_t count, u32 type, void* comm, void* stream) {
  return add(__func__, {Shape::Alltoall, input, output, count, type, 0, 0}, comm, stream);
}

int ncclGather(Address input, Address output, size_t count, u32 type, int root, void* comm, void* stream) {
  return add(__func__, {Shape::Gather, input, output, count, type, 0, root}, comm, stream);
}

int ncclScatter(Address input, Address output, size_t count, u32 type, int root, void* comm, void* stream) {
  return add(__func__, {Shape::Scatter, input, output, count, type, 0, root}, comm, stream);
}
}
