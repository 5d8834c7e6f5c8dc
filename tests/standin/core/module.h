// Loading GPU code. Only its description is read: what runs is the same source, compiled for this processor.
#pragma once
#include <string_view>

#include "context.h"
#include "runtime.h"

namespace standin {

struct Module : Object {
  explicit Module(const char* image);
  Context& context = current();
  std::string_view image;
};

struct Function : Object {
  Function(const Module& module, const char* name);
  Context& context;
  const KernelEntry* entry;
  // As the GPU code states it.
  u64 args_bytes;
  bool waits_for_previous_launch;
};

}  // namespace standin
