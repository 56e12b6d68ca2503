// The dead handles that the driver rejects by itself: modules, functions, physical allocations and
// contexts. The CUDA runtime can make some of these unseen, perhaps at a dead one's address, so the
// call always goes ahead, and is reported only if it fails with the error for a dead handle.
#include "runtime/checks/handles/lifetime.hpp"

#include <fmt/core.h>
#include <set>

#include "runtime/base/os/exit.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/contexts.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard::handles {
namespace {

// Where the modules begin that hold a copy of the CUDA runtime, which is often linked statically.
// Every copy calls cuGetExportTable as it starts.
struct RuntimeCopies : std::set<std::uintptr_t> {};

std::uintptr_t calling_module() {
  const std::optional<os::Module> own = os::module_of(&call_failed);
  std::uintptr_t caller = 0;
  os::UnwindInputs inputs;
  if (own) os::unwind({&caller, 1}, {own->begin, own->end}, {}, inputs);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a stack holds its addresses as integers
  const std::optional<os::Module> module = os::module_of(reinterpret_cast<const void*>(caller));
  return module ? module->begin : 0;
}

void note_runtime(Call&) {
  if (const std::uintptr_t module = calling_module()) Locked<RuntimeCopies>()->insert(module);
}

// The runtime learns from a failed call that the primary context has ended. It then starts that
// context again and repeats the call.
bool runtime_will_recover(CUcontext current) {
  const std::uintptr_t module = calling_module();
  if (!Locked<RuntimeCopies>()->contains(module)) return false;
  return find_context(current).value_or(Context{}).type == Context::Type::primary;
}

// Static destructors run in an order that the host hardly controls, and by then an error that the
// driver merely returns does no harm.
constinit std::atomic<bool> is_exiting{false};

// The handler runs before the destructor of every static object that exists by now.
void watch_for_exit() {
  os::run_at_exit([](int status) {
    is_exiting = true;
    return status;
  });
}

bool is_error_for_dead(Kind kind, CUresult result) {
  if (kind == Kind::physical) return result == CUDA_ERROR_INVALID_VALUE;
  if (kind == Kind::context) {
    return result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT;
  }
  return !is_refused_when_dead(kind) &&
         (result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

std::optional<Refusal> find_dead_context(const Call& call) {
  CUcontext current = driver::current_context();
  if (runtime_will_recover(current)) return std::nullopt;
  const Registry registry(Kind::context, current);
  const Record* record = registry.find(Kind::context, current);
  if (record == nullptr || record->life != Life::dead) return std::nullopt;
  const Death& death = record->death;
  return Refusal{
      {.check = Check::use_after_destroy,
       .message = fmt::format("{} while {} is current, destroyed {} earlier by {}", call.entry.name,
                              record->name(), time_since(death.site), death.call),
       .stacks = {{"destroyed", death.site}, {"created", record->created}},
       .fix = "keep the context alive while a thread has it current, or make a live one current"},
      "used"};
}

void explain_failure(Call& call, CUresult result) {
  // These are how a careful program finds out whether a context is still there.
  if (call.entry.effect == Effect::current_context) return;
  if (is_exiting) return;
  std::optional<Refusal> found;
  bool is_harmless = false;
  call.for_each_handle([&](Kind kind, void* handle) {
    if (found || !is_error_for_dead(kind, result)) return;
    const Registry registry(kind, handle);
    const Record* record = registry.find(kind, handle);
    if (record == nullptr || record->life != Life::dead) return;
    // The host's one destroy of a module that has already gone with its context.
    is_harmless = destroys(call.entry.effect) && record->death.circumstance != nullptr;
    found = refusal_of_dead(call, *record);
  });
  if (!found && result == CUDA_ERROR_CONTEXT_IS_DESTROYED) found = find_dead_context(call);
  if (!found || is_harmless) return;
  found->finding.action = fmt::format("the driver returned {}", driver::error_name(result));
  report_at(found->label, std::move(found->finding));
}

}  // namespace

void explain_failures(const Steps& steps) {
  steps.before<note_runtime, cuGetExportTable>();
  call_failed.subscribe(explain_failure);
  process_starting.subscribe(watch_for_exit);
  context_ended.subscribe([](Call&, const ContextEnd&) { watch_for_exit(); });
}

}  // namespace cuguard::handles
