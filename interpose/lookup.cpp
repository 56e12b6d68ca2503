#include "interpose/lookup.hpp"

#include <algorithm>
#include <string_view>

#include "interpose/hooks.hpp"
#include "runtime/checks/handles/handles.hpp"

namespace cuguard {
namespace {

struct Name {
  std::string_view text;
  EntryId entry;

  auto operator<=>(const Name&) const = default;
};

constexpr auto sorted_names = [] {
  std::array<Name, entry_count> names{{
#define HOOK(symbol, name, ...) {#name, EntryId::symbol},
#include "interpose/for_each_entry.inc"
  }};
  std::ranges::sort(names);
  return names;
}();

// Empty for a function that is not in the table.
std::span<const EntryPoint> abis_of(std::string_view name) {
  const auto found = std::ranges::equal_range(sorted_names, name, {}, &Name::text);
  if (found.empty()) return {};
  return {&entry_points[static_cast<std::size_t>(found.front().entry)], found.size()};
}

// The resolver's own rule: the newest ABI that the version has, in its per-thread form if asked.
const EntryPoint* abi_by_version(std::span<const EntryPoint> abis, int version, bool per_thread) {
  constexpr int first_version_with_per_thread_streams = 7000;
  per_thread = per_thread && version >= first_version_with_per_thread_streams;
  const EntryPoint* chosen = nullptr;
  for (const EntryPoint& abi : abis) {
    if (abi.since <= version && (per_thread || !abi.per_thread)) chosen = &abi;
  }
  return chosen;
}

// The address decides where the driver also exports it. Otherwise the version does, unless it is
// newer than the table.
const EntryPoint* identify(std::span<const EntryPoint> abis, void* address, int version,
                           bool per_thread) {
  const EntryPoint* expected = abi_by_version(abis, version, per_thread);
  if (expected != nullptr && has_hook(*expected, address)) return expected;
  for (const EntryPoint& abi : abis) {
    if (has_hook(abi, address)) return &abi;
  }
  return version <= newest_known_version ? expected : nullptr;
}

}  // namespace

[[gnu::noinline]] CUresult get_proc_address(const EntryPoint& resolver, void* function,
                                            void* const* arguments) {
  const CUresult result = resolver.invoke(function, arguments);
  const char* name = *static_cast<const char**>(arguments[0]);
  void** address = *static_cast<void***>(arguments[1]);
  if (result != CUDA_SUCCESS || name == nullptr || address == nullptr) return result;
  const std::span<const EntryPoint> abis = abis_of(name);
  if (abis.empty() || *address == nullptr) return result;

  const int version = *static_cast<int*>(arguments[2]);
  const bool per_thread = (*static_cast<cuuint64_t*>(arguments[3]) &
                           CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
  if (const EntryPoint* entry = identify(abis, *address, version, per_thread)) {
    *address = hook_for(*entry, *address);
  } else if (version > newest_known_version) {
    handles::distrust_freed_addresses();
  }
  return result;
}

}  // namespace cuguard
