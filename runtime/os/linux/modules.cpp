#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "runtime/os/linux/elf.hpp"

namespace cuguard::os {
namespace {

using Symbol = ElfW(Sym);

// Not strcmp: a sanitizer's strcmp cannot run until the sanitizer has made its own dlsym calls.
bool same_text(const char* left, const char* right) {
  for (; *left != 0 && *left == *right; ++left) ++right;
  return *left == *right;
}

Module describe(const dl_phdr_info& info) {
  Module module{.begin = UINTPTR_MAX, .base = info.dlpi_addr, .path = info.dlpi_name};
  for (const auto& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
    const std::uintptr_t address = info.dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_DYNAMIC) module.tables = reinterpret_cast<const void*>(address);
    if (segment.p_type != PT_LOAD) continue;
    module.begin = std::min(module.begin, address);
    module.end = std::max<std::uintptr_t>(module.end, address + segment.p_memsz);
  }
  return module;
}

// Both walks give the index of the first symbol in the name's hash chain that matches, or 0.
std::uint32_t walk_gnu_hash(const std::uint32_t* table, const char* name,
                            absl::FunctionRef<bool(std::uint32_t)> matches) {
  std::uint32_t hash = 5381;
  for (; *name != 0; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
  const std::uint32_t bucket_count = table[0];
  const std::uint32_t first_hashed = table[1];
  const std::uint32_t* buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / 4);
  const std::uint32_t* chains = buckets + bucket_count;
  for (std::uint32_t index = buckets[hash % bucket_count]; index != 0; ++index) {
    const std::uint32_t link = chains[index - first_hashed];
    if ((link | 1) == (hash | 1) && matches(index)) return index;
    if ((link & 1) != 0) break;
  }
  return 0;
}

std::uint32_t walk_sysv_hash(const std::uint32_t* table, const char* name,
                             absl::FunctionRef<bool(std::uint32_t)> matches) {
  std::uint32_t hash = 0;
  for (; *name != 0; ++name) {
    hash = (hash << 4) + static_cast<unsigned char>(*name);
    hash = (hash ^ ((hash >> 24) & 0xf0)) & 0x0fffffff;
  }
  const std::uint32_t* chains = table + 2 + table[0];
  std::uint32_t index = table[2 + hash % table[0]];
  while (index != 0 && !matches(index)) index = chains[index];
  return index;
}

void* find_export_from(bool searching, const char* name) {
  void* found = nullptr;
  find_module([&](const Module& module) {
    if (searching) found = find_export(module, name);
    searching = searching || module.contains(reinterpret_cast<const void*>(&find_export_from));
    return found != nullptr;
  });
  return found;
}

// glibc's dl_find_object, which older headers lack. It is the same on x86-64 and aarch64.
struct FoundObject {
  std::uint64_t flags;
  std::uintptr_t begin;
  std::uintptr_t end;
  const link_map* map;
  std::array<std::uint64_t, 8> rest;
};

// From glibc 2.35 a module can be found without the loader's lock, whose holder may be waiting for
// the GIL that the caller has.
using FindObject = int (*)(const void*, FoundObject*);
constinit std::atomic<FindObject> find_object{nullptr};

[[gnu::constructor]] void look_for_find_object() {
  find_object = reinterpret_cast<FindObject>(find_export("_dl_find_object"));
}

}  // namespace

std::optional<Module> find_module(absl::FunctionRef<bool(const Module&)> matches) {
  Module last;
  auto visit = [&](const dl_phdr_info& info) { return matches(last = describe(info)); };
  const int stopped = dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* visitor) {
        return (*static_cast<decltype(visit)*>(visitor))(*info) ? 1 : 0;
      },
      &visit);
  return stopped != 0 ? std::optional(last) : std::nullopt;
}

ElfW(Xword) dynamic_value(const Module& module, ElfW(Sxword) tag) {
  const auto* entry = static_cast<const ElfW(Dyn)*>(module.tables);
  for (; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

std::optional<Module> module_of(const void* address) {
  if (const auto find = find_object.load(std::memory_order_relaxed)) {
    FoundObject object{};
    if (find(address, &object) != 0) return std::nullopt;
    return Module{object.begin, object.end, object.map->l_addr, object.map->l_name,
                  object.map->l_ld};
  }
  return find_module([&](const Module& module) { return module.contains(address); });
}

void* find_export(const Module& module, const char* name) {
  const auto* symbols = dynamic_table<Symbol>(module, DT_SYMTAB);
  const auto* names = dynamic_table<char>(module, DT_STRTAB);
  const auto* versions = dynamic_table<ElfW(Half)>(module, DT_VERSYM);
  const auto matches = [&](std::uint32_t index) {
    constexpr ElfW(Half) not_the_default_version = 0x8000;
    return symbols[index].st_shndx != SHN_UNDEF &&
           ELF64_ST_TYPE(symbols[index].st_info) != STT_GNU_IFUNC &&
           (versions == nullptr || (versions[index] & not_the_default_version) == 0) &&
           same_text(names + symbols[index].st_name, name);
  };
  std::uint32_t index = 0;
  if (const auto* gnu = dynamic_table<std::uint32_t>(module, DT_GNU_HASH)) {
    index = walk_gnu_hash(gnu, name, matches);
  } else if (const auto* sysv = dynamic_table<std::uint32_t>(module, DT_HASH)) {
    index = walk_sysv_hash(sysv, name, matches);
  }
  return index == 0 ? nullptr : reinterpret_cast<void*>(module.base + symbols[index].st_value);
}

void* find_export(const char* name) { return find_export_from(true, name); }

void* find_next_export(const char* name) { return find_export_from(false, name); }

void* find_driver_function(const char* name) {
  static constinit std::atomic<void*> landmark{nullptr};
  std::optional<Module> driver = module_of(landmark);
  if (!driver) driver = module_of(landmark = find_next_export("cuDriverGetVersion"));
  void* found = driver ? find_export(*driver, name) : nullptr;
  // What came first may be another interposer, which has only some of the functions.
  return found != nullptr ? found : find_next_export(name);
}

}  // namespace cuguard::os
