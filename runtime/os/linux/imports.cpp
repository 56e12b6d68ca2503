#include "runtime/os/imports.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "runtime/os/linux/elf.hpp"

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

// The loader has made the whole pages of the RELRO segment read-only. The page is unlocked inside
// the walk, whose lock keeps a second writer from locking it again too soon.
void write_slot(void** slot, void* value) {
  struct Write {
    void** slot;
    void* value;
  } request{slot, value};
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* argument) {
        const auto& write = *static_cast<Write*>(argument);
        const auto page_size = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
        const auto address = reinterpret_cast<std::uintptr_t>(write.slot);
        bool writable = false;
        bool locked = false;
        for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
          const std::uintptr_t begin = info->dlpi_addr + segment.p_vaddr;
          const std::uintptr_t end = begin + segment.p_memsz;
          if (segment.p_type == PT_LOAD && begin <= address && address < end) {
            writable = (segment.p_flags & PF_W) != 0;
          } else if (segment.p_type == PT_GNU_RELRO) {
            locked = (begin & -page_size) <= address && address < (end & -page_size);
          }
        }
        if (!writable) return 0;
        void* page = reinterpret_cast<void*>(address & -page_size);
        if (locked && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) return 1;
        std::atomic_ref(*write.slot).store(write.value);
        if (locked) mprotect(page, page_size, PROT_READ);
        return 1;
      },
      &request);
}

std::span<const Relocation> relocations(const Module& module, ElfW(Sxword) table_tag,
                                        ElfW(Sxword) size_tag) {
  return {dynamic_table<Relocation>(module, table_tag),
          dynamic_value(module, size_tag) / sizeof(Relocation)};
}

}  // namespace

bool imports_name_starting(const Module& module, std::string_view prefix) {
  return has_symbol(module, prefix, false);
}

bool exports_name_starting(const Module& module, std::string_view prefix) {
  return has_symbol(module, prefix, true);
}

void redirect_imports(const Module& module, std::span<const Redirection> redirections) {
  const auto* symbols = dynamic_table<Symbol>(module, DT_SYMTAB);
  const auto* names = dynamic_table<char>(module, DT_STRTAB);
  const auto redirect = [&](const Relocation& relocation, bool may_be_unbound) {
    const Symbol& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
    if (symbol.st_shndx != SHN_UNDEF) return;
    for (const Redirection& redirection : redirections) {
      if (std::strcmp(names + symbol.st_name, redirection.name) != 0) continue;
      auto** slot = reinterpret_cast<void**>(module.base + relocation.r_offset);
      // A slot that another tool has redirected is left to it.
      const void* target = std::atomic_ref(*slot).load();
      if (target == redirection.original || (may_be_unbound && module.contains(target))) {
        write_slot(slot, redirection.replacement);
      }
    }
  };
  for (const auto& call : relocations(module, DT_JMPREL, DT_PLTRELSZ)) redirect(call, true);
  // Code built with -fno-plt calls through these. The relative ones come first and name nothing.
  const auto data = relocations(module, DT_RELA, DT_RELASZ);
  for (const auto& pointer : data.subspan(dynamic_value(module, DT_RELACOUNT))) {
    redirect(pointer, false);
  }
}

}  // namespace cuguard::os
