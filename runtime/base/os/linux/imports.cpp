#include "runtime/base/os/imports.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "runtime/base/locked.hpp"
#include "runtime/base/os/linux/elf.hpp"
#include "runtime/base/os/linux/module_list.hpp"

namespace cuguard::os {
namespace {

using Symbol = ElfW(Sym);
using Relocation = ElfW(Rela);

// ELF records the number of dynamic symbols only by way of its hash tables.
std::size_t count_symbols(const Module& module) {
  if (const auto* sysv = dynamic_table<std::uint32_t>(module, DT_HASH)) return sysv[1];
  const auto* gnu = dynamic_table<std::uint32_t>(module, DT_GNU_HASH);
  if (gnu == nullptr) return 0;
  const std::span buckets(gnu + 4 + gnu[2] * (sizeof(ElfW(Addr)) / 4), gnu[0]);
  std::uint32_t last = buckets.empty() ? 0 : std::ranges::max(buckets);
  if (last < gnu[1]) return gnu[1];
  const std::uint32_t* chains = buckets.data() + buckets.size();
  while ((chains[last - gnu[1]] & 1) == 0) ++last;
  return last + 1;
}

bool has_symbol(const Module& module, std::string_view prefix, bool defined) {
  const auto* names = dynamic_table<char>(module, DT_STRTAB);
  const std::span symbols(dynamic_table<Symbol>(module, DT_SYMTAB), count_symbols(module));
  return std::ranges::any_of(symbols, [&](const Symbol& symbol) {
    return (symbol.st_shndx != SHN_UNDEF) == defined &&
           std::strncmp(names + symbol.st_name, prefix.data(), prefix.size()) == 0;
  });
}

ListedModule* listed_entry(const Module& module) {
  return find_listed_module(
      [&](const ListedModule& each) { return each.module.tables == module.tables; });
}

// Runs `write` with the pages of `range` writable. They must lie in one segment of the module.
bool write_to_image(const Module& module, std::span<const std::byte> range,
                    absl::FunctionRef<void()> write) {
  const ListedModule* listed = listed_entry(module);
  if (listed == nullptr) return false;
  const std::uintptr_t page_mask = -static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto address = reinterpret_cast<std::uintptr_t>(range.data());
  int protection = PROT_READ;
  bool is_relro = false;
  for (const auto& segment : listed->segments) {
    const std::uintptr_t begin = module.base + segment.p_vaddr;
    const std::uintptr_t end = begin + segment.p_memsz;
    if (segment.p_type == PT_LOAD && begin <= address && address < end) {
      if ((segment.p_flags & PF_W) != 0) protection |= PROT_WRITE;
      if ((segment.p_flags & PF_X) != 0) protection |= PROT_EXEC;
    } else if (segment.p_type == PT_GNU_RELRO) {
      // The loader has made the whole pages of this segment read-only.
      is_relro = (begin & page_mask) <= address && address < (end & page_mask);
    }
  }
  if (is_relro) protection = PROT_READ;
  if ((protection & PROT_WRITE) != 0) return write(), true;

  struct UnprotectedPages {};  // a lock, so that no thread protects them while another writes
  const Locked<UnprotectedPages> one_writer;
  void* pages = reinterpret_cast<void*>(address & page_mask);
  const std::size_t size = (address & ~page_mask) + range.size();
  if (mprotect(pages, size, protection | PROT_WRITE) != 0) return false;
  write();
  mprotect(pages, size, protection);
  return true;
}

void write_slot(const Module& module, void*& slot, void* value) {
  write_to_image(module, std::as_bytes(std::span(&slot, 1)),
                 [&] { __atomic_store_n(&slot, value, __ATOMIC_RELEASE); });
}

std::span<const Relocation> relocations(const Module& module, ElfW(Sxword) table_tag,
                                        ElfW(Sxword) size_tag) {
  return {dynamic_table<Relocation>(module, table_tag),
          dynamic_value(module, size_tag) / sizeof(Relocation)};
}

// `is_call` marks a PLT slot, which points into its own module until the loader binds it lazily.
void for_each_import(const Module& module,
                     absl::FunctionRef<void(const char* name, void*& slot, bool is_call)> visit) {
  const auto* symbols = dynamic_table<Symbol>(module, DT_SYMTAB);
  const auto* names = dynamic_table<char>(module, DT_STRTAB);
  const auto visit_all = [&](std::span<const Relocation> table, bool is_call) {
    for (const Relocation& relocation : table) {
      const Symbol& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_name == 0 || symbol.st_shndx != SHN_UNDEF) continue;
      auto** slot = reinterpret_cast<void**>(module.base + relocation.r_offset);
      if (relocation.r_offset % sizeof *slot == 0) visit(names + symbol.st_name, *slot, is_call);
    }
  };
  visit_all(relocations(module, DT_JMPREL, DT_PLTRELSZ), true);
  // Function pointers, and the calls of -fno-plt. The relative ones come first and name nothing.
  const auto data = relocations(module, DT_RELA, DT_RELASZ);
  visit_all(data.subspan(dynamic_value(module, DT_RELACOUNT)), false);
}

const Redirection* find_by_name(std::span<const Redirection> redirections, const char* name) {
  const auto found = std::ranges::find_if(
      redirections, [&](const Redirection& each) { return std::strcmp(each.name, name) == 0; });
  return found != redirections.end() ? &*found : nullptr;
}

}  // namespace

bool imports_name_starting(const Module& module, std::string_view prefix) {
  return has_symbol(module, prefix, false);
}

bool exports_name_starting(const Module& module, std::string_view prefix) {
  return has_symbol(module, prefix, true);
}

void redirect_imports(const Module& module, std::span<const Redirection> redirections) {
  for_each_import(module, [&](const char* name, void*& slot, bool is_call) {
    const Redirection* redirection = find_by_name(redirections, name);
    if (redirection == nullptr) return;
    // A slot that another tool has redirected is left to it.
    const void* target = __atomic_load_n(&slot, __ATOMIC_ACQUIRE);
    if (target == redirection->original || (is_call && module.contains(target))) {
      write_slot(module, slot, redirection->replacement);
    }
  });
}

bool redirect_exports(const Module& module, std::span<Redirection> redirections) {
  const std::span symbols(dynamic_table<Symbol>(module, DT_SYMTAB), count_symbols(module));
  auto kept = std::make_unique<std::vector<Redirection>>(redirections.begin(), redirections.end());
  // The loader adds a symbol's value to its module's base, and the sum may wrap round.
  const bool written = write_to_image(module, std::as_bytes(symbols), [&] {
    for (const Redirection& redirection : redirections) {
      const_cast<Symbol*>(find_symbol(module, redirection.name))->st_value =
          reinterpret_cast<std::uintptr_t>(redirection.replacement) - module.base;
    }
  });
  if (!written) return false;
  listed_entry(module)->redirected_exports = kept.release();
  // Only imports that are bound already need patching: the loader binds the rest from the table.
  find_module([&](const Module& importer) {
    for_each_import(importer, [&](const char* name, void*& slot, bool) {
      if (!module.contains(slot)) return;
      const Redirection* redirection = find_by_name(redirections, name);
      if (redirection != nullptr && redirection->original == slot) {
        write_slot(importer, slot, redirection->replacement);
      }
    });
    return false;
  });
  return true;
}

bool is_driver(const Module& module) {
  const auto name = dynamic_value(module, DT_SONAME);
  const std::string_view path =
      name != 0 ? dynamic_table<char>(module, DT_STRTAB) + name : module.path;
  return path.substr(path.rfind('/') + 1).starts_with("libcuda.so");
}

// On WSL the driver is several modules, and any of them will do.
void* find_driver_function(const char* name) {
  void* found = nullptr;
  find_listed_module([&](const ListedModule& listed) {
    const std::vector<Redirection>* redirected = listed.redirected_exports;
    if (redirected == nullptr || !module_of(listed.module.tables) || !is_driver(listed.module)) {
      return false;
    }
    const Redirection* hooked = find_by_name(*redirected, name);
    found =
        hooked != nullptr ? const_cast<void*>(hooked->original) : find_export(listed.module, name);
    if (found != nullptr) driver_in_use = listed.module.begin;
    return found != nullptr;
  });
  return found;
}

}  // namespace cuguard::os
