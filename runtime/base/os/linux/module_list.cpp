#include "runtime/base/os/linux/module_list.hpp"

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "runtime/base/os/pages.hpp"
#include "runtime/base/race_detector.hpp"

namespace cuguard::os {
namespace {

constinit std::atomic<ListedModule*> first_listed{nullptr};

Module describe(const dl_phdr_info& info) {
  Module module{.begin = UINTPTR_MAX, .base = info.dlpi_addr, .path = info.dlpi_name};
  for (const auto& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
    const std::uintptr_t address = info.dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_DYNAMIC) module.tables = reinterpret_cast<const void*>(address);
    if (segment.p_type == PT_GNU_EH_FRAME) module.unwind_index = address;
    if (segment.p_type != PT_LOAD) continue;
    module.begin = std::min(module.begin, address);
    module.end = std::max<std::uintptr_t>(module.end, address + segment.p_memsz);
  }
  return module;
}

// dl_iterate_phdr: calls `visit` for each module until it returns true, under the loader's lock.
bool ask_loader(absl::FunctionRef<bool(const dl_phdr_info&)> visit) {
  const auto call = [](dl_phdr_info* info, std::size_t, void* visitor) {
    return (*static_cast<decltype(visit)*>(visitor))(*info) ? 1 : 0;
  };
  return dl_iterate_phdr(call, &visit) != 0;
}

// glibc's dl_find_object, which older headers lack. It is the same on x86-64 and aarch64.
struct FoundObject {
  std::uint64_t flags;
  std::uintptr_t begin;
  std::uintptr_t end;
  const link_map* map;
  std::uintptr_t unwind_index;
  std::array<std::uint64_t, 7> reserved;
};

// From glibc 2.35. It takes no lock, and also knows the modules that were never listed.
using FindObject = int (*)(const void*, FoundObject*);
constinit std::atomic<FindObject> find_object{nullptr};

std::uintptr_t first_dynamic_tag(const Module& module) {
  return peek(reinterpret_cast<std::uintptr_t>(module.tables));
}

// Points `link` at this module's entry, and so drops the entries in between, whose modules have
// been unloaded. A new module comes last in the loader's list, so it drops all that remain.
ListedModule* relist(std::atomic<ListedModule*>& link, const dl_phdr_info& info) {
  const Module module = describe(info);
  ListedModule* listed = link;
  while (listed != nullptr &&
         (listed->module.tables != module.tables || listed->module.end != module.end ||
          listed->module.path != module.path)) {
    listed = listed->next;
  }
  if (listed == nullptr) {
    static constinit ListedModule* newest = nullptr;
    listed = new (std::nothrow)
        ListedModule{module, {info.dlpi_phdr, info.dlpi_phnum}, first_dynamic_tag(module), newest};
    if (listed != nullptr) newest = listed;
  }
  link = listed;
  return listed;
}

}  // namespace

void update_module_list() {
  static constinit std::uint64_t changes_seen = 0;  // guarded by the loader's lock, like the list
  const HiddenFromRaceDetector hidden;
  if (first_listed == nullptr) {
    find_object = reinterpret_cast<FindObject>(find_export("_dl_find_object"));
  }
  std::atomic<ListedModule*>* link = &first_listed;
  const bool stopped = ask_loader([&](const dl_phdr_info& info) {
    if (link == &first_listed) {
      const std::uint64_t changes = info.dlpi_adds + info.dlpi_subs;
      if (std::exchange(changes_seen, changes) == changes) return true;
      unload_count = static_cast<std::uint32_t>(info.dlpi_subs);
    }
    ListedModule* listed = relist(*link, info);
    if (listed != nullptr) link = &listed->next;
    return listed == nullptr;
  });
  if (!stopped) *link = nullptr;
}

ListedModule* find_listed_module(absl::FunctionRef<bool(const ListedModule&)> matches) {
  ListedModule* listed = first_listed;
  while (listed != nullptr && !matches(*listed)) listed = listed->next;
  return listed;
}

std::optional<Module> find_module(absl::FunctionRef<bool(const Module&)> matches) {
  Module last;
  const bool found = ask_loader([&](const auto& info) { return matches(last = describe(info)); });
  return found ? std::optional(last) : std::nullopt;
}

std::optional<Module> module_of(const void* address) {
  if (const auto find = find_object.load(std::memory_order_relaxed)) {
    FoundObject object{};
    if (find(address, &object) != 0) return std::nullopt;
    const link_map& map = *object.map;
    return Module{object.begin, object.end, map.l_addr, map.l_name, map.l_ld, object.unwind_index};
  }
  const ListedModule* listed =
      find_listed_module([&](const ListedModule& each) { return each.module.contains(address); });
  // The dlclose hook misses glibc's own unloads, and those that an RTLD_DEEPBIND library makes.
  const bool is_mapped =
      listed != nullptr && first_dynamic_tag(listed->module) == listed->first_dynamic_tag;
  return is_mapped ? std::optional(listed->module) : std::nullopt;
}

}  // namespace cuguard::os
