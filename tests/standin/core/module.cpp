#include "module.h"

#include <elf.h>

#include <cstring>

#include "stream.h"

namespace standin {
namespace {

constexpr size_t ABSENT = std::string_view::npos;

// A short string in MessagePack, the format of an AMD code object's metadata.
std::string packed(const std::string& text) {
  return (text.size() < 32 ? std::string{char(0xa0 + text.size())} : std::string{'\xd9', char(text.size())}) + text;
}

u64 packed_number(const char* at) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(at);
  return bytes[0] == 0xcd ? bytes[1] << 8 | bytes[2] : bytes[0] == 0xcc ? bytes[1] : bytes[0];
}

std::string_view checked_ptx(std::string_view text, const Gpu& gpu) {
  const std::string_view TARGET = ".target sm_";
  const size_t target = text.find(TARGET);
  if (target == ABSENT) violate(INVALID_IMAGE, "loaded something other than PTX on an NVIDIA GPU");
  if (atoi(&text[target + TARGET.size()]) > atoi(&gpu.architecture[3])) {
    violate(NO_BINARY_FOR_GPU, "loaded PTX for a later architecture than " + gpu.architecture);
  }
  return text;
}

std::string_view checked_code_object(const char* start, const Gpu& gpu) {
  if (strncmp(start, ELFMAG, SELFMAG) != 0) violate(INVALID_IMAGE, "loaded something other than ELF on an AMD GPU");
  Elf64_Ehdr header;
  memcpy(&header, start, sizeof header);
  const std::string_view image(start, header.e_shoff + header.e_shnum * header.e_shentsize);
  if (image.find(packed("amdhsa.target") + packed("amdgcn-amd-amdhsa--" + gpu.architecture)) == ABSENT) {
    violate(NO_BINARY_FOR_GPU, "loaded a code object for another architecture than " + gpu.architecture);
  }
  return image;
}

u64 args_bytes_in_ptx(std::string_view text, const std::string& name) {
  const std::string parameter = " " + name + "_param_0[";
  const size_t at = text.find(parameter);
  return at == ABSENT ? 0 : atoi(&text[at + parameter.size()]);
}

bool waits_in_ptx(std::string_view text, const std::string& name) {
  const size_t start = text.find(".entry " + name + "(");
  return start != ABSENT && text.find("griddepcontrol.wait", start) < text.find(".entry ", start + 1);
}

// A kernel's keys are sorted, so its arguments come before its name.
u64 args_bytes_in_code_object(std::string_view image, const std::string& name) {
  const size_t at = image.find(packed(".name") + packed(name));
  if (at == ABSENT) return 0;
  const std::string size = packed(".size");
  return packed_number(&image[image.find(size, image.rfind(packed(".args"), at)) + size.size()]);
}

}  // namespace

Module::Module(const char* start) {
  const Gpu& gpu = synchronized().gpu;
  image = gpu.vendor == Vendor::Cuda ? checked_ptx(start, gpu) : checked_code_object(start, gpu);
}

Function::Function(const Module& module, const char* name)
    : context(synchronized()), entry(p2pbench_find_kernel(name)) {
  require_current(module.context, "a module");
  const bool ptx = context.gpu.vendor == Vendor::Cuda;
  args_bytes = ptx ? args_bytes_in_ptx(module.image, name) : args_bytes_in_code_object(module.image, name);
  waits_for_previous_launch = ptx && waits_in_ptx(module.image, name);
  if (!entry || args_bytes == 0) violate(NOT_FOUND, std::string("the module has no kernel named ") + name);
  if (args_bytes != entry->args_bytes) violate(INVALID_IMAGE, std::string(name) + " is older than its source");
}

}  // namespace standin
