#include "context.h"

#include <algorithm>
#include <sstream>

namespace standin {
namespace {

using Gpus = std::vector<const Gpu*>;

std::atomic<const std::vector<Context*>*> started[2];
std::mutex& objects_lock = *new std::mutex;
std::set<void*>& objects = *new std::set<void*>;

bool is_named(const Gpu& gpu, size_t index, const std::string& entry) {
  if (entry == std::to_string(index)) return true;
  if (entry.size() <= 4 || entry.rfind(gpu.slice ? "MIG-" : "GPU-", 0) != 0) return false;
  std::string digits = entry.substr(4);
  digits.erase(std::remove(digits.begin(), digits.end(), '-'), digits.end());
  return gpu.uuid.rfind(digits, 0) == 0;
}

// A mask reorders as well as hides, and ends at the first entry that names nothing.
Gpus masked(const Gpus& gpus, const char* mask) {
  if (!mask) return gpus;
  Gpus shown;
  std::istringstream entries(mask);
  for (std::string entry; std::getline(entries, entry, ',');) {
    size_t index = 0;
    while (index < gpus.size() && !is_named(*gpus[index], index, entry)) ++index;
    if (index == gpus.size() || std::count(shown.begin(), shown.end(), gpus[index])) break;
    shown.push_back(gpus[index]);
  }
  return shown;
}

Gpus shown_by(Vendor vendor) {
  Gpus gpus;
  for (const Gpu& gpu : machine().gpus) {
    if (gpu.vendor == vendor) gpus.push_back(&gpu);
  }
  const char *cuda = getenv("CUDA_VISIBLE_DEVICES"), *hip = getenv("HIP_VISIBLE_DEVICES");
  if (vendor == Vendor::Hip) {
    const char* mask = hip && *hip ? hip : cuda && *cuda ? cuda : nullptr;
    return masked(masked(gpus, getenv("ROCR_VISIBLE_DEVICES")), mask);
  }
  gpus = masked(gpus, cuda);
  // A process that can see a MIG slice sees nothing else.
  const auto slice = std::find_if(gpus.begin(), gpus.end(), [](const Gpu* gpu) { return gpu->slice; });
  return slice == gpus.end() ? gpus : Gpus{*slice};
}

}  // namespace

thread_local Context* current_context = nullptr;

void start(Vendor vendor) {
  const std::lock_guard guard(objects_lock);
  if (started[int(vendor)]) return;
  const char* forced = getenv("HSA_FORCE_FINE_GRAIN_PCIE");
  auto* contexts = new std::vector<Context*>;
  for (const Gpu* gpu : shown_by(vendor)) {
    contexts->push_back(new Context(*gpu));
    contexts->back()->has_fine_grained_memory = gpu->xgmi || (forced && forced == std::string("1"));
  }
  if (contexts->empty()) throw ApiError{NO_DEVICE};
  started[int(vendor)] = contexts;
}

const std::vector<Context*>& visible(Vendor vendor) {
  if (!started[int(vendor)]) violate(NOT_INITIALIZED, "a call came before the runtime had started");
  return *started[int(vendor)];
}

Context& context_of(Vendor vendor, int device) {
  if (size_t(device) >= visible(vendor).size()) throw ApiError{INVALID_DEVICE};
  return *visible(vendor)[device];
}

Context& current() {
  if (!current_context) violate(INVALID_CONTEXT, "a thread made a call before it chose its GPU");
  if (current_context->failure) throw ApiError{current_context->failure};
  return *current_context;
}

void require_current(const Context& owner, const char* what) {
  if (&owner == &current()) return;
  violate(INVALID_HANDLE, std::string(what) + " of GPU " + std::to_string(owner.gpu.number) + " was used while GPU " +
                              std::to_string(current().gpu.number) + " was current");
}

int call(const char* name, const std::function<void()>& body) {
  try {
    log_call(name, current_context ? &current_context->gpu : nullptr);
    body();
    return 0;
  } catch (ApiError error) {
    return error.code;
  }
}

void register_handle(Object* object) {
  const std::lock_guard guard(objects_lock);
  objects.insert(object);
}

void unregister_handle(Object* object) {
  const std::lock_guard guard(objects_lock);
  objects.erase(object);
}

Object* find_handle(void* handle) {
  const std::lock_guard guard(objects_lock);
  return objects.count(handle) ? static_cast<Object*>(handle) : nullptr;
}

}  // namespace standin
