// Looking names up in the dynamic symbol tables of loaded modules.
#include <cstring>

#include "runtime/base/os/linux/elf.hpp"

namespace cuguard::os {
namespace {

using Symbol = ElfW(Sym);

// The index of the first symbol in the name's hash chain that matches, or 0.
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

}  // namespace

ElfW(Xword) dynamic_value(const Module& module, ElfW(Sxword) tag) {
  const auto* entry = static_cast<const ElfW(Dyn)*>(module.tables);
  for (; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

const Symbol* find_symbol(const Module& module, const char* name) {
  const auto* symbols = dynamic_table<Symbol>(module, DT_SYMTAB);
  const auto* names = dynamic_table<char>(module, DT_STRTAB);
  const auto* versions = dynamic_table<ElfW(Half)>(module, DT_VERSYM);
  const auto matches = [&](std::uint32_t index) {
    constexpr ElfW(Half) not_the_default_version = 0x8000;
    return symbols[index].st_shndx != SHN_UNDEF &&
           ELF64_ST_TYPE(symbols[index].st_info) != STT_GNU_IFUNC &&
           (versions == nullptr || (versions[index] & not_the_default_version) == 0) &&
           std::strcmp(names + symbols[index].st_name, name) == 0;
  };
  std::uint32_t index = 0;
  if (const auto* gnu = dynamic_table<std::uint32_t>(module, DT_GNU_HASH)) {
    index = walk_gnu_hash(gnu, name, matches);
  } else if (const auto* sysv = dynamic_table<std::uint32_t>(module, DT_HASH)) {
    // Few modules have only this older table, so it serves only to give the number of symbols.
    index = sysv[1] - 1;
    while (index != 0 && !matches(index)) --index;
  }
  return index == 0 ? nullptr : &symbols[index];
}

void* find_export(const Module& module, const char* name) {
  const Symbol* symbol = find_symbol(module, name);
  return symbol != nullptr ? reinterpret_cast<void*>(module.base + symbol->st_value) : nullptr;
}

void* find_next_export(const char* name) {
  void* found = nullptr;
  bool is_after_cuguard = false;
  find_module([&](const Module& module) {
    if (module.tables == _DYNAMIC) return is_after_cuguard = true, false;
    void* here = find_export(module, name);
    if (here != nullptr) found = here;
    return here != nullptr && is_after_cuguard;
  });
  return found;
}

}  // namespace cuguard::os
