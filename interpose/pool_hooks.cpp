#include "interpose/pool_hooks.hpp"

#include <array>
#include <string_view>

#include "runtime/base/os/imports.hpp"
#include "runtime/state/memory/pools.hpp"

namespace cuguard {
namespace {

// PyTorch's caching allocator, in c10_cuda, tells c10's profiler of every block that it hands out
// or takes back. The function is the same from PyTorch 2.1 to 2.16.
constexpr std::array names_of_report_memory_usage{
    "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
    "?reportMemoryUsageToProfiler@c10@@YAXPEAX_J_K2UDevice@1@@Z"};

struct Device {
  std::int8_t type;
  std::int8_t index;
};

void report_memory_usage(void* block, std::int64_t change, std::size_t total_allocated,
                         std::size_t total_reserved, Device device);
constinit decltype(&report_memory_usage) pytorch_report_memory_usage = nullptr;

void report_memory_usage(void* block, std::int64_t change, std::size_t total_allocated,
                         std::size_t total_reserved, Device device) {
  const auto begin = reinterpret_cast<std::uintptr_t>(block);
  change > 0 ? note_block_allocated(Pool::pytorch, begin, change)
             : note_block_freed(begin, os::this_frame());
  pytorch_report_memory_usage(block, change, total_allocated, total_reserved, device);
}

}  // namespace

void hook_pytorch_allocator(const os::Module& module) {
  if (std::string_view(module.path).find("c10_cuda") == std::string_view::npos) return;
  for (const char* name : names_of_report_memory_usage) {
    void* original = os::find_export(name);
    if (original == nullptr) continue;
    pytorch_report_memory_usage = reinterpret_cast<decltype(&report_memory_usage)>(original);
    os::redirect_imports(
        module,
        std::array{os::Redirection{name, original, reinterpret_cast<void*>(report_memory_usage)}});
  }
}

}  // namespace cuguard

// What cuguard.h looks up.
extern "C" {

[[CUGUARD_EXPORT]] void cuguard_on_block_allocated(const void* address, std::size_t size) {
  using namespace cuguard;
  note_block_allocated(Pool::other, reinterpret_cast<std::uintptr_t>(address), size);
}

[[CUGUARD_EXPORT]] void cuguard_on_block_freed(const void* address) {
  using namespace cuguard;
  note_block_freed(reinterpret_cast<std::uintptr_t>(address), os::this_frame());
}
}
