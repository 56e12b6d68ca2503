// CUDA does not work in a child that was forked after it started. Most calls fail there, but those
// that take a stream or an event go on to use the parent's channels: they hang or crash the child,
// and can hang the parent.
#include "runtime/checks/process/parts.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <map>

#include "runtime/report/refusal.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/memory/memory.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard::process {
namespace {

// Outside any process state, so that a child inherits them.
constinit std::atomic<bool> has_had_context{false};
constinit std::atomic<CallSite*> first_context_site{nullptr};

// A call that may only have been asking whether CUDA works.
constinit thread_local FailedCall last_probe;

void note_context(Call& call) {
  static constinit CallSite site;
  if (has_had_context.exchange(true)) return;
  site = call.site();
  first_context_site = &site;
}

struct ParentsObject {
  std::string name;
  CallSite created;
};

// A lock that was held at the fork stays held, and what it guards may be half changed.
bool was_free_at_fork(Mutex& lock) {
  if (!lock.try_lock()) return false;
  lock.unlock();
  return true;
}

// Only one thread at a time may read the parent's state, or it would find the other's locks held.
struct ReadingParent {};

std::optional<ParentsObject> parents_handle(Kind kind, void* handle) {
  const Locked<ReadingParent> alone;
  auto* shards = inherited_process_state<Shards>();
  const auto is_free = [](const auto& shard) { return was_free_at_fork(shard->lock); };
  if (shards == nullptr || !std::ranges::all_of(shards->all(), is_free)) return std::nullopt;
  const Registry registry(*shards);
  const Record* record = registry.find_live(kind, handle);
  if (record == nullptr) return std::nullopt;
  return ParentsObject{record->name(), record->created};
}

std::optional<ParentsObject> parents_memory(std::uintptr_t address) {
  const Locked<ReadingParent> alone;
  auto* memory = inherited_process_state<Guarded<Memory>>();
  if (memory == nullptr || !was_free_at_fork(memory->lock)) return std::nullopt;
  const ResourcePtr allocation = memory->state.live_allocation_at(address);
  if (allocation == nullptr) return std::nullopt;
  return ParentsObject{allocation->name(), allocation->created};
}

// The call's first object that is the parent's. The name is empty if nothing is known of it. An
// unknown handle is as likely to be left from a create that failed, so it counts only if `any`.
std::optional<ParentsObject> inherited_object(const Call& call, bool any = false) {
  std::optional<ParentsObject> found;
  call.for_each_handle([&](Kind kind, void* handle) {
    if (kind == Kind::stream && is_default_stream(static_cast<CUstream>(handle))) return;
    if (!found) found = parents_handle(kind, handle);
  });
  if (takes_place_in_stream(call.entry.effect) || frees_allocation(call.entry)) {
    call.for_each_address([&](std::uintptr_t address) {
      any = true;
      if (!found) found = parents_memory(address);
    });
  }
  return !found && any ? ParentsObject{} : found;
}

Finding describe_call(const std::string& call, const ParentsObject& object) {
  const CallSite* started = first_context_site;
  return {Check::call_after_fork,
          object.name.empty()
              ? fmt::format("{} in a child that was forked after its parent had started CUDA", call)
              : fmt::format("{} in a forked child, on {} of its parent", call, object.name),
          "",
          {{"created in the parent", object.created},
           {"CUDA started in the parent", started != nullptr ? *started : CallSite{}}}};
}

void report_call(const std::string& call, const ParentsObject& object, const CallSite& site,
                 const std::string& action) {
  Finding finding = describe_call(call, object);
  finding.stacks.insert(finding.stacks.begin(), {"called", site});
  finding.action = action;
  report(std::move(finding));
}

// Whether the driver would wait for the GPU, or queue work in the parent's channel.
bool is_unsafe(const Call& call) {
  const Effect effect = call.entry.effect;
  bool names_channel = false;
  call.for_each_handle([&](Kind kind, void* handle) {
    names_channel |= kind == Kind::stream ? !is_default_stream(static_cast<CUstream>(handle))
                                          : kind == Kind::event && effect != Effect::destroy;
  });
  return names_channel && (takes_place_in_stream(effect) || blocks(effect) || destroys(effect) ||
                           effect == Effect::query_stream || effect == Effect::query_event);
}

// Calls on contexts and code are left to the failure's listener: the runtime makes them by itself.
bool may_use_object(const EntryPoint& entry) {
  return entry.effect != Effect::current_context && entry.effect != Effect::blocking_destroy;
}

CUresult check_call_in_child(Call& call) {
  const bool refuses = is_unsafe(call);
  const std::optional<ParentsObject> object = inherited_object(call, refuses);
  if (!object) return call.proceed();
  if (refuses) {
    return refuse(call,
                  {describe_call(call.entry.name, *object), "called", CUDA_ERROR_NOT_INITIALIZED});
  }
  // Later steps would put off a destroy, or call the driver themselves.
  const CUresult result = call.call_driver();
  report_call(call.entry.name, *object, CallSite::now(),
              fmt::format("the driver returned {}", driver::error_name(result)));
  return result;
}

// Whether the runtime's function needs an existing object. cudaFree is left out, because programs
// call cudaFree(0) to find out whether CUDA works.
bool uses_objects(std::string_view function) {
  return std::ranges::any_of(
      std::to_array({"Destroy", "FreeHost", "FreeAsync", "Unregister", "Memcpy", "Memset", "Launch",
                     "Record", "Query", "WaitEvent", "StreamSynchronize", "EventSynchronize"}),
      [&](const char* part) { return function.find(part) != function.npos; });
}

void notice_failure_in_child(Call& call, CUresult result) {
  if (result != CUDA_ERROR_NOT_INITIALIZED || !slow_path::is_on(slow_path::forked)) return;
  if (call.entry.effect == Effect::benign) return;  // a query, such as cuDeviceGetAttribute
  if (may_use_object(call.entry) && inherited_object(call)) return;  // reported by its step
  const CallSite site = CallSite::now();
  const std::optional<std::string> function = std::string_view(call.entry.name) == "cuCtxGetCurrent"
                                                  ? runtime_function(site)
                                                  : std::nullopt;
  if (function && uses_objects(*function)) {
    report_call(*function, {}, site, "the call failed with cudaErrorInitializationError");
    last_probe = {};
  } else {
    last_probe = {call.entry.name, site};
  }
}

bool is_aborting_for_an_exception() {
  const auto is_part_of_throwing = [](std::string_view function) {
    return function.find("terminate") != function.npos || function == "__gxx_personality_v0";
  };
  return find_function(CallSite::now(), SIZE_MAX, is_part_of_throwing).has_value();
}

// Frameworks turn the error into an exception, which a destructor cannot pass on. Any other abort
// after a call outside a destructor is likelier to be a probe and an unrelated failure.
void explain_abort_in_child() {
  const FailedCall call = std::exchange(last_probe, {});
  if (!call.is_recent() || !(is_aborting_for_an_exception() || destructor_in(call.site))) return;
  report_call(runtime_function(call.site).value_or(call.name), {}, call.site,
              "the call failed with CUDA_ERROR_NOT_INITIALIZED, and the child aborts");
  print_summary();
}

}  // namespace

void attend_to_forks(const Steps& steps) {
  steps.after<note_context, cuDevicePrimaryCtxRetain, cuGreenCtxCreate>();
  steps.after<note_context>(with_effect<Effect::create_context>);
  steps.when(slow_path::forked).around<check_call_in_child>(may_use_object);
  process_starting.subscribe([] { slow_path::set(slow_path::forked, has_had_context); });
  call_failed.subscribe(notice_failure_in_child);
  process_aborting.subscribe(explain_abort_in_child);
}

}  // namespace cuguard::process
