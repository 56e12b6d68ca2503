#include "runtime/checks/callbacks/code_sources.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <unordered_map>

#include "runtime/base/locked.hpp"
#include "runtime/base/os/imports.hpp"
#include "runtime/driver/slow_path.hpp"
#include "runtime/python/gil_trap.hpp"
#include "runtime/python/host_code.hpp"
#include "runtime/python/lifecycle.hpp"

namespace cuguard::callbacks {
namespace {

constexpr int recent_bits = 10;

// The mutex is never held while the loader's locks are taken: dlclose takes them the other way.
struct CodeSources {
  std::array<std::atomic<Callee*>, 1 << recent_bits> recent{};
  Mutex mutex;
  std::unordered_map<const void*, Callee*> callees;
  std::vector<CodeSource*> sources;
  // The driver may still hold these, so they are never freed. A host's leak checker must find them.
  std::vector<const void*> superseded;
};

bool is_current(const CodeSource& source) {
  return source.mapping != Mapping::gone &&
         (!belongs_to_python(source.kind) || source.interpreter_life == python::interpreter_life());
}

std::atomic<Callee*>& recent_slot(CodeSources& state, const void* function) {
  const std::uint64_t hash = reinterpret_cast<std::uintptr_t>(function) * 0x9e3779b97f4a7c15ULL;
  return state.recent[hash >> (64 - recent_bits)];
}

std::unique_ptr<CodeSource> examine(const void* address) {
  const auto module = os::module_of(address);
  python::discover();
  const python::Api* api = python::bound_api;
  if (api != nullptr) python::watch_interpreter(*api);
  CodeFacts facts{.is_python_closure = api != nullptr && !module && python::is_closure(address)};
  auto source = std::make_unique<CodeSource>();
  if (module) {
    source->path = module->path;
    source->module = *module;
    source->module.path = source->path.c_str();
  }
  if (module && api != nullptr) {
    facts.imports_python = os::imports_name_starting(*module, "Py");
    facts.defines_python_module = python::is_extension(*module);
  }
  source->kind = classify_code(facts);
  source->interpreter_life = python::interpreter_life();
  return source;
}

template <class Predicate>
CodeSource* find_source(CodeSources& state, Predicate matches) {
  const auto found = std::ranges::find_if(state.sources, [&](const CodeSource* source) {
    return matches(*source) && is_current(*source);
  });
  return found != state.sources.end() ? *found : nullptr;
}

CodeSource& find_or_add_source(CodeSources& state, const void* address) {
  {
    const std::lock_guard lock(state.mutex);
    const auto holds_it = [&](const CodeSource& source) { return source.module.contains(address); };
    if (CodeSource* known = find_source(state, holds_it)) return *known;
  }
  auto fresh = examine(address);
  const std::lock_guard lock(state.mutex);
  const auto is_the_same = [&](const CodeSource& source) {
    return source.module.begin == fresh->module.begin && source.kind == fresh->kind;
  };
  if (CodeSource* known = find_source(state, is_the_same)) return *known;
  const auto gone = std::ranges::partition(
      state.sources, [](const CodeSource* old) { return old->mapping != Mapping::gone; });
  state.superseded.insert(state.superseded.end(), gone.begin(), gone.end());
  state.sources.erase(gone.begin(), gone.end());
  state.sources.push_back(fresh.get());
  return *fresh.release();
}

Callee* find_or_add_callee(CodeSources& state, const void* function) {
  const auto is_usable = [](const Callee* callee) {
    return callee != nullptr && is_current(*callee->source);
  };
  {
    const std::lock_guard lock(state.mutex);
    if (Callee* known = state.callees[function]; is_usable(known)) return known;
  }
  CodeSource& source = find_or_add_source(state, function);
  // So that a callback which waits for the GIL can be told from one that is merely slow.
  const python::Api* api = python::bound_api;
  if (api != nullptr && source.kind != CodeKind::native && source.kind != CodeKind::closure) {
    python::trap_gil_in(source.module, *api);
  }
  const CallSite definition = source.module.end != 0 ? CallSite::of_function(function) : CallSite{};
  const CallSite now = CallSite::remember();
  const std::lock_guard lock(state.mutex);
  Callee*& entry = state.callees[function];
  if (!is_usable(entry)) {
    if (entry != nullptr) state.superseded.push_back(entry);
    entry = new Callee{function, &source, definition, now};
  }
  slow_path::set(slow_path::has_callbacks, true);
  return entry;
}

[[gnu::cold, gnu::noinline]] Callee* recall_callee(const void* function) try {
  const os::KeepLastError keep;
  const HiddenFromRaceDetector hidden;
  auto& state = process_state<CodeSources>();
  Callee* callee = find_or_add_callee(state, function);
  recent_slot(state, function).store(callee, std::memory_order_release);
  return callee;
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace

Callee* callee_for(const void* function) {
  if (const python::Api* api = python::bound_api) python::watch_interpreter(*api);
  if (auto* state = existing_process_state<CodeSources>()) {
    Callee* recent = recent_slot(*state, function).load(std::memory_order_acquire);
    if (recent != nullptr && recent->function == function && is_current(*recent->source)) {
      return recent;
    }
  }
  return recall_callee(function);
}

CodeSource* source_for(const void* address) try {
  return &find_or_add_source(process_state<CodeSources>(), address);
} catch (const std::bad_alloc&) {
  return nullptr;
}

std::vector<CodeSource*> mapped_sources() {
  std::vector<CodeSource*> mapped;
  if (auto* state = existing_process_state<CodeSources>()) {
    const std::lock_guard lock(state->mutex);
    std::ranges::copy_if(state->sources, std::back_inserter(mapped), [](const CodeSource* source) {
      return source->module.end != 0 && source->mapping != Mapping::gone;
    });
  }
  return mapped;
}

}  // namespace cuguard::callbacks
