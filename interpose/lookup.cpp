#include "interpose/lookup.hpp"

#include <bit>
#include <cstring>
#include <string_view>

#include "interpose/hooks.hpp"
#include "runtime/calls/dead_handles.hpp"
#include "runtime/os/modules.hpp"

namespace cuguard {
namespace {

// A hash table from text to the first entry point that has it, built by the compiler.
class NameIndex {
 public:
  consteval NameIndex(const std::array<std::string_view, entry_count>& texts,
                      const char* EntryPoint::* field)
      : field_(field) {
    for (std::size_t index = 0; index < entry_count; ++index) {
      if (index > 0 && texts[index] == texts[index - 1]) continue;
      std::size_t place = hash(texts[index]);
      while (places_[place] != 0) place = (place + 1) % size;
      places_[place] = static_cast<std::uint16_t>(index + 1);
    }
  }

  const EntryPoint* find(const char* text) const {
    if (text[0] != 'c' || text[1] != 'u' || text[2] < 'A' || text[2] > 'Z') return nullptr;
    for (std::size_t place = hash(text); places_[place] != 0; place = (place + 1) % size) {
      const EntryPoint& entry = entry_points[places_[place] - 1];
      if (std::strcmp(entry.*field_, text) == 0) return &entry;
    }
    return nullptr;
  }

 private:
  static constexpr int size_bits = 12;
  static constexpr std::size_t size = 1 << size_bits;

  // Samples three words, so that a name which is not hooked costs next to nothing.
  static constexpr std::size_t hash(std::string_view text) {
    std::array<char, 8> letters{};
    if (text.size() < letters.size()) return 0;
    const auto word_at = [&](std::size_t offset) {
      std::char_traits<char>::copy(letters.data(), text.data() + offset, letters.size());
      return std::bit_cast<std::uint64_t>(letters);
    };
    const std::size_t last = text.size() - letters.size();
    return (word_at(0) + 3 * word_at(last / 2) + 9 * word_at(last)) * 0x9e3779b97f4a7c15 >>
           (64 - size_bits);
  }

  const char* EntryPoint::* field_;
  std::array<std::uint16_t, size> places_{};
};

constexpr NameIndex by_symbol(
    {
#define HOOK(symbol, ...) #symbol,
#include "interpose/for_each_entry.inc"
    },
    &EntryPoint::symbol);

constexpr NameIndex by_name(
    {
#define HOOK(symbol, name, ...) #name,
#include "interpose/for_each_entry.inc"
    },
    &EntryPoint::name);

std::span<const EntryPoint> abis_of(const EntryPoint& first) {
  const EntryPoint* end = &first;
  while (end != entry_points.end() && std::strcmp(end->name, first.name) == 0) ++end;
  return {&first, end};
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

// The address decides where the driver exports it. Behind WSL's loader it does not, and then the
// version does, unless it is newer than the table.
const EntryPoint* identify(std::span<const EntryPoint> abis, void* address, int version,
                           bool per_thread) {
  const EntryPoint* expected = abi_by_version(abis, version, per_thread);
  if (const std::optional<os::Module> module = os::module_of(address)) {
    if (expected != nullptr && os::find_export(*module, expected->symbol) == address)
      return expected;
    for (const EntryPoint& abi : abis) {
      if (os::find_export(*module, abi.symbol) == address) return &abi;
    }
  }
  return version <= newest_known_version ? expected : nullptr;
}

}  // namespace

const EntryPoint* find_entry_point(const char* symbol) { return by_symbol.find(symbol); }

CUresult get_proc_address(const EntryPoint& resolver, void* function, void* const* arguments) {
  const CUresult result = resolver.invoke(function, arguments);
  const char* name = *static_cast<const char**>(arguments[0]);
  void** address = *static_cast<void***>(arguments[1]);
  if (result != CUDA_SUCCESS || name == nullptr || address == nullptr) return result;
  const EntryPoint* first = by_name.find(name);
  if (first == nullptr || *address == nullptr) return result;

  const int version = *static_cast<int*>(arguments[2]);
  const bool per_thread = (*static_cast<cuuint64_t*>(arguments[3]) &
                           CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
  if (const EntryPoint* entry = identify(abis_of(*first), *address, version, per_thread)) {
    *address = hook_for(*entry, *address);
  } else if (version > newest_known_version) {
    distrust_freed_addresses();
  }
  return result;
}

}  // namespace cuguard
