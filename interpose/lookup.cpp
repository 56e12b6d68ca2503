#include "interpose/lookup.hpp"

#include <bit>
#include <string_view>

#include "interpose/hooks.hpp"
#include "runtime/checks/handles/handles.hpp"

namespace cuguard {
namespace {

constexpr int name_table_bits = 11;
constexpr std::size_t name_table_size = 1 << name_table_bits;

// Samples three words of the name, so that it costs next to nothing.
constexpr std::size_t first_slot(std::string_view name) {
  std::array<char, 8> letters{};
  if (name.size() < letters.size()) return 0;
  const auto word_at = [&](std::size_t offset) {
    std::char_traits<char>::copy(letters.data(), name.data() + offset, letters.size());
    return std::bit_cast<std::uint64_t>(letters);
  };
  const std::size_t last = name.size() - letters.size();
  return (word_at(0) + 3 * word_at(last / 2) + 9 * word_at(last)) * 0x9e3779b97f4a7c15 >>
         (64 - name_table_bits);
}

// The ABIs of one name, which stand together in entry_points. A count of 0 marks an empty slot.
struct Abis {
  std::uint16_t first = 0;
  std::uint16_t count = 0;
};

// A hash table with linear probing.
constexpr auto name_table = [] {
  constexpr std::array<std::string_view, entry_count> names{
#define HOOK(symbol, name, ...) #name,
#include "interpose/for_each_entry.inc"
  };
  std::array<Abis, name_table_size> table{};
  for (std::uint16_t index = 0; index < entry_count; ++index) {
    std::size_t slot = first_slot(names[index]);
    while (table[slot].count != 0 && names[table[slot].first] != names[index]) {
      slot = (slot + 1) % name_table_size;
    }
    if (table[slot].count++ == 0) table[slot].first = index;
  }
  return table;
}();

// Empty for a function that is not in the table.
std::span<const EntryPoint> abis_of(std::string_view name) {
  for (std::size_t slot = first_slot(name); name_table[slot].count != 0;
       slot = (slot + 1) % name_table_size) {
    const auto [first, count] = name_table[slot];
    if (entry_points[first].name == name) return {&entry_points[first], count};
  }
  return {};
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
