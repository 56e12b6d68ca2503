#include "runtime/gate/thread_locals.hpp"

#include <new>

#include <absl/cleanup/cleanup.h>

#include "runtime/base/locked.hpp"
#include "runtime/gate/origins.hpp"
#include "runtime/gate/shutdown.hpp"
#include "runtime/python/lifecycle.hpp"

namespace cuguard::gate {
namespace {

Activity* announce(const void* module) try {
  const Origin* origin = origin_for(module);
  return origin != nullptr ? process_state<ThreadLocalDestructors>().begin(origin, {}) : nullptr;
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

}  // namespace cuguard::gate
