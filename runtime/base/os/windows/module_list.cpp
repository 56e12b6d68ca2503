#include "runtime/base/os/windows/module_list.hpp"

#include <algorithm>
#include <list>
#include <vector>

#include "policy/text.hpp"
#include "runtime/base/locked.hpp"
#include "runtime/base/os/process.hpp"

namespace cuguard::os {
namespace {

struct Notification {
  ULONG flags;
  const UNICODE_STRING* path;
  const UNICODE_STRING* file_name;
  void* base;
};

extern "C" NTSYSAPI NTSTATUS NTAPI
LdrRegisterDllNotification(ULONG flags, void (*callback)(ULONG reason, const Notification*, void*),
                           void* context, void** cookie);

struct Entry {
  Module module;
  std::string path;
};
struct Modules : std::list<Entry> {};
struct ImageWrites {};

constinit ModuleObserver observer{[](const Module&) {}, [](const Module&) {}};

Module add(void* base, const UNICODE_STRING& path) {
  if (const auto known = module_of(base)) return *known;
  const Image image{reinterpret_cast<std::uintptr_t>(base)};
  const Module module{.begin = image.base,
                      .end = image.base + image.headers().OptionalHeader.SizeOfImage,
                      .base = image.base,
                      .tables = &image.headers()};
  std::string text = to_utf8({path.Buffer, path.Length / sizeof(wchar_t)});
  const Locked<Modules> modules;
  Entry& entry = modules->emplace_back(module, std::move(text));
  entry.module.path = entry.path.c_str();
  return entry.module;
}

void remove(void* base) {
  const auto module = module_of(base);
  if (!module) return;
  observer.leaving(*module);
  Locked<Modules>()->remove_if([&](const Entry& entry) { return entry.module.contains(base); });
  ++unload_count;
}

// The loader calls this under its lock. It may use only DLLs that cuguard.dll itself imports.
void on_notification(ULONG reason, const Notification* about, void*) try {
  constexpr ULONG loaded = 1;
  const KeepLastError keep;
  if (reason == loaded) {
    observer.arrived(add(about->base, *about->path));
  } else if (RtlDllShutdownInProgress() == FALSE) {  // at exit nothing is unmapped
    remove(about->base);
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the module stays unknown
}

// Constructors run under the loader's lock, so its list holds still.
[[gnu::constructor(101)]] void start_list() {
  void* cookie = nullptr;
  LdrRegisterDllNotification(0, on_notification, nullptr, &cookie);
  LIST_ENTRY* head = &own_teb().ProcessEnvironmentBlock->Ldr->InMemoryOrderModuleList;
  for (LIST_ENTRY* link = head->Flink; link != head; link = link->Flink) {
    const auto* entry = CONTAINING_RECORD(link, LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks);
    add(entry->DllBase, entry->FullDllName);
  }
}

template <class Value>
void write_slot(Value* slot, Value value) {
  // Locked, so that no thread protects the page again while another is writing to it.
  const Locked<ImageWrites> one_at_a_time;
  MEMORY_BASIC_INFORMATION page;
  if (VirtualQuery(static_cast<void*>(slot), &page, sizeof page) == 0) return;
  constexpr DWORD executable = 0xf0;  // any of the PAGE_EXECUTE values
  const DWORD open = (page.Protect & executable) != 0 ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE;
  DWORD before = 0;
  if (VirtualProtect(static_cast<void*>(slot), sizeof value, open, &before) == FALSE) return;
  __atomic_store_n(slot, value, __ATOMIC_RELEASE);
  VirtualProtect(static_cast<void*>(slot), sizeof value, before, &before);
}

}  // namespace

std::optional<Module> find_module(absl::FunctionRef<bool(const Module&)> matches) {
  const Locked<Modules> modules;
  const auto found = std::ranges::find_if(*modules, matches, &Entry::module);
  return found != modules->end() ? std::optional(found->module) : std::nullopt;
}

std::optional<Module> module_of(const void* address) {
  return find_module([&](const Module& module) { return module.contains(address); });
}

bool has_file_name(const Module& module, const char* name) {
  const std::string_view own = base_name(module.path);
  return own.size() == std::strlen(name) && _strnicmp(own.data(), name, own.size()) == 0;
}

void observe_modules(ModuleObserver new_observer) {
  observer = new_observer;
  std::vector<Module> loaded;
  {
    const Locked<Modules> modules;
    for (const Entry& entry : *modules) loaded.push_back(entry.module);
  }
  for (const Module& module : loaded) observer.arrived(module);
}

void write_to_image(void** slot, void* value) { write_slot(slot, value); }
void write_to_image(DWORD* slot, DWORD value) { write_slot(slot, value); }

}  // namespace cuguard::os
