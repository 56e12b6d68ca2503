#include "runtime/checks/callbacks/thread_locals.hpp"

#include <new>

#include <absl/cleanup/cleanup.h>

#include "runtime/base/locked.hpp"
#include "runtime/checks/callbacks/code_sources.hpp"
#include "runtime/checks/callbacks/shutdown.hpp"
#include "runtime/python/lifecycle.hpp"

namespace cuguard::callbacks {
namespace {

Activity* announce(const void* module) try {
  const CodeSource* source = source_for(module);
  return source != nullptr ? process_state<ThreadLocalDestructors>().begin(source, {}) : nullptr;
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace

void run_thread_local_destructor(void (*destructor)(void*), void* object, const void* module) {
  // Nobody has looked for Python in a process that does not use CUDA.
  const python::Api* api = python::bound_api;
  if (api == nullptr || thread_holds_lock()) return destructor(object);
  Activity* activity = announce(module);
  const absl::Cleanup finish = [activity] {
    if (activity != nullptr) activity->end();
  };
  const bool late = python::current_phase(*api) != python::Phase::open;
  run_under_gil_trap(*api, {"thread-local destructor", activity, late},
                     [&] { destructor(object); });
}

}  // namespace cuguard::callbacks
