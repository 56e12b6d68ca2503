#include "runtime/gate/origins.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <unordered_map>

#include "runtime/base/locked.hpp"
#include "runtime/base/os/imports.hpp"
#include "runtime/base/os/process.hpp"
#include "runtime/base/process_state.hpp"
#include "runtime/base/race_detector.hpp"
#include "runtime/python/gil_trap.hpp"
#include "runtime/python/host_code.hpp"
#include "runtime/python/lifecycle.hpp"

namespace cuguard::gate {
namespace {

constexpr int recent_bits = 10;

// The mutex is never held while the loader's locks are taken: dlclose takes them the other way.
struct Origins {
  std::array<std::atomic<Callee*>, 1 << recent_bits> recent{};
  std::atomic<bool> has_callees{false};
  Mutex mutex;
  std::unordered_map<const void*, Callee*> callees;
  std::vector<Origin*> origins;
  // The driver may still hold these, so they are never freed. A host's leak checker must find them.
  std::vector<const void*> superseded;
};

bool is_current(const Origin& origin) {
  return origin.mapping != Mapping::gone &&
         (!belongs_to_python(origin.kind) || origin.interpreter_life == python::interpreter_life());
}

std::atomic<Callee*>& recent_slot(Origins& state, const void* function) {
  const std::uint64_t hash = reinterpret_cast<std::uintptr_t>(function) * 0x9e3779b97f4a7c15ULL;
  return state.recent[hash >> (64 - recent_bits)];
}

std::unique_ptr<Origin> examine(const void* address) {
  const auto module = os::module_of(address);
  python::discover();
  const python::Api* api = python::bound_api;
  if (api != nullptr) python::watch_interpreter(*api);
  CodeFacts facts{.is_python_closure = api != nullptr && !module && python::is_closure(address)};
  auto origin = std::make_unique<Origin>();
  if (module) {
    origin->path = module->path;
    origin->module = *module;
    origin->module.path = origin->path.c_str();
  }
  if (module && api != nullptr) {
    facts.imports_python = os::imports_name_starting(*module, "Py");
    facts.defines_python_module = python::is_extension(*module);
  }
  origin->kind = classify_code(facts);
  origin->interpreter_life = python::interpreter_life();
  return origin;
}

template <class Predicate>
Origin* find_origin(Origins& state, Predicate matches) {
  const auto found = std::ranges::find_if(
      state.origins, [&](const Origin* origin) { return matches(*origin) && is_current(*origin); });
  return found != state.origins.end() ? *found : nullptr;
}

Origin& find_or_add_origin(Origins& state, const void* address) {
  {
    const std::lock_guard lock(state.mutex);
    const auto holds_it = [&](const Origin& origin) { return origin.module.contains(address); };
    if (Origin* known = find_origin(state, holds_it)) return *known;
  }
  auto fresh = examine(address);
  const std::lock_guard lock(state.mutex);
  const auto is_the_same = [&](const Origin& origin) {
    return origin.module.begin == fresh->module.begin && origin.kind == fresh->kind;
  };
  if (Origin* known = find_origin(state, is_the_same)) return *known;
  const auto gone = std::ranges::partition(
      state.origins, [](const Origin* old) { return old->mapping != Mapping::gone; });
  state.superseded.insert(state.superseded.end(), gone.begin(), gone.end());
  state.origins.erase(gone.begin(), gone.end());
  state.origins.push_back(fresh.get());
  return *fresh.release();
}

Callee* find_or_add_callee(Origins& state, const void* function) {
  const auto is_usable = [](const Callee* callee) {
    return callee != nullptr && is_current(*callee->origin);
  };
  {
    const std::lock_guard lock(state.mutex);
    if (Callee* known = state.callees[function]; is_usable(known)) return known;
  }
  Origin& origin = find_or_add_origin(state, function);
  // So that a callback which waits for the GIL can be told from one that is merely slow.
  const python::Api* api = python::bound_api;
  if (api != nullptr && origin.kind != CodeKind::native && origin.kind != CodeKind::closure) {
    python::trap_gil_in(origin.module, *api);
  }
  const CallSite definition = origin.module.end != 0 ? CallSite::of_function(function) : CallSite{};
  const CallSite now = CallSite::remember();
  const std::lock_guard lock(state.mutex);
  Callee*& entry = state.callees[function];
  if (!is_usable(entry)) {
    if (entry != nullptr) state.superseded.push_back(entry);
    entry = new Callee{function, &origin, definition, now};
  }
  state.has_callees = true;
  return entry;
}

[[gnu::cold, gnu::noinline]] Callee* recall_callee(const void* function) try {
  const os::KeepLastError keep;
  const HiddenFromRaceDetector hidden;
  auto& state = process_state<Origins>();
  Callee* callee = find_or_add_callee(state, function);
  recent_slot(state, function).store(callee, std::memory_order_release);
  return callee;
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace

Callee* callee_for(const void* function) {
  if (const python::Api* api = python::bound_api) python::watch_interpreter(*api);
  if (auto* state = existing_process_state<Origins>()) {
    Callee* recent = recent_slot(*state, function).load(std::memory_order_acquire);
    if (recent != nullptr && recent->function == function && is_current(*recent->origin)) {
      return recent;
    }
  }
  return recall_callee(function);
}

bool has_callees() {
  const auto* state = existing_process_state<Origins>();
  return state != nullptr && state->has_callees;
}

Origin* origin_for(const void* address) try {
  return &find_or_add_origin(process_state<Origins>(), address);
} catch (const std::bad_alloc&) {
  return nullptr;
}

std::vector<Origin*> mapped_origins() {
  std::vector<Origin*> mapped;
  if (auto* state = existing_process_state<Origins>()) {
    const std::lock_guard lock(state->mutex);
    std::ranges::copy_if(state->origins, std::back_inserter(mapped), [](const Origin* origin) {
      return origin->module.end != 0 && origin->mapping != Mapping::gone;
    });
  }
  return mapped;
}

}  // namespace cuguard::gate
