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

using ReportMemoryUsage = void(void*, std::int64_t, std::size_t, std::size_t, Device);
constinit ReportMemoryUsage* pytorch_report_memory_usage = nullptr;

// Apart from the hook, so that the hook needs no frame of its own.
[[gnu::noinline]] void report_slowly(void* block, std::int64_t change, std::size_t total_allocated,
                                     std::size_t total_reserved, Device device) {
  const auto begin = reinterpret_cast<std::uintptr_t>(block);
  change > 0 ? note_block_allocated(Pool::pytorch, {begin, begin + change})
             : note_block_freed(begin, os::this_frame());
  pytorch_report_memory_usage(block, change, total_allocated, total_reserved, device);
}

void report_memory_usage(void* block, std::int64_t change, std::size_t total_allocated,
                         std::size_t total_reserved, Device device) {
  const auto begin = reinterpret_cast<std::uintptr_t>(block);
  const bool is_noted =
      change > 0 ? try_note_block_allocated({begin, begin + change}) : try_note_block_freed(begin);
  (is_noted ? pytorch_report_memory_usage : report_slowly)(block, change, total_allocated,
                                                           total_reserved, device);
}

}  // namespace

void hook_pytorch_allocator(const os::Module& module) {
  if (std::string_view(module.path).find("c10_cuda") == std::string_view::npos) return;
  for (const char* name : names_of_report_memory_usage) {
    void* original = os::find_export(name);
    if (original == nullptr) continue;
    pytorch_report_memory_usage = reinterpret_cast<ReportMemoryUsage*>(original);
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
  const auto begin = reinterpret_cast<std::uintptr_t>(address);
  const os::AddressRange block{begin, begin + size};
  if (size != 0 && !try_note_block_allocated(block)) note_block_allocated(Pool::other, block);
}

[[CUGUARD_EXPORT]] void cuguard_on_block_freed(const void* address) {
  using namespace cuguard;
  const auto begin = reinterpret_cast<std::uintptr_t>(address);
  if (!try_note_block_freed(begin)) note_block_freed(begin, os::this_frame());
}
}
