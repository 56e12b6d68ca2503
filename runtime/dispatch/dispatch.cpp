#include "runtime/dispatch/dispatch.hpp"

#include <cstring>
#include <map>
#include <system_error>

#include "runtime/dispatch/checks.hpp"
#include "runtime/dispatch/failures.hpp"
#include "runtime/driver/own_calls.hpp"
#include "runtime/state/announcements.hpp"

namespace cuguard {
namespace {

constinit std::span<const EntryPoint> entry_table;

struct CallCounts {
  CallCounts() : of_entry(entry_table.size()) {}
  std::vector<std::atomic<std::uint64_t>> of_entry;
};

void count_call(Call& call) {
  ++process_state<CallCounts>().of_entry[&call.entry - entry_table.data()];
}

CallsByName calls_by_name() {
  const CallCounts& counts = process_state<CallCounts>();
  CallsByName calls;
  for (std::size_t index = 0; index < entry_table.size(); ++index) {
    if (counts.of_entry[index] != 0) calls[entry_table[index].name] += counts.of_entry[index];
  }
  return calls;
}

void report_last_findings() {
  if (!slow_path::is_on(slow_path::tracking_stopped)) process_ending.announce();
}

// Runs at the first call of a process, and of a forked child. Threads that race that call go on as
// soon as the flags are set.
[[gnu::cold, gnu::noinline]] void start() {
  using namespace slow_path;
  set(counting_calls, settings().print_level == Severity::note);
  set(syncing_streams, settings().sync_mode != 0);
  set(emulating, settings().emulate_limited_managed);
  set(healing, settings().managed_fault == ManagedFault::heal);
  set(checking_memory, settings().memory_check != MemoryCheck::off);
  set(checking_memory_fully, settings().memory_check == MemoryCheck::full);
  if ((of_process.fetch_and(~not_started) & not_started) == 0) return;
  process_starting.announce();
  begin_reporting({report_last_findings, calls_by_name});
}

// Whether this is not the host's call, but one of cuguard's own, one that the driver makes of
// itself, as WSL's loader does, or one that another interposer has led into a second hook.
bool is_reentry(const Call& call) {
  if (driver::in_own_call) return true;
  const Call* outer = Call::in_driver();
  if (outer == nullptr) [[likely]]
    return false;
  const std::optional<os::Module> caller = os::module_of(call.return_address());
  return std::strcmp(outer->entry.name, call.entry.name) == 0 || (caller && os::is_driver(*caller));
}

// Called while an exception is being handled.
[[gnu::cold, gnu::noinline]] void give_up(const Call& call, const char* reason) {
  if (call.is_inside_driver()) throw;  // the exception is the host's own, from a callback
  stop_tracking(reason);
}

// Whatever fails, the driver is called once, and only once.
[[gnu::cold, gnu::noinline]] CUresult run_untracked(Call& call, const Pipeline& pipeline) {
  try {
    if (!call.driver_result()) return call.run(pipeline, slow_path::tracking_stopped);
  } catch (const std::bad_alloc&) {
    give_up(call, "memory ran out");
  }
  const std::optional<CUresult> result = call.driver_result();
  return result ? *result : call.call_driver();
}

}  // namespace

void build_pipelines(std::span<const EntryPoint> table, std::span<Pipeline> pipelines) {
  entry_table = table;
  const Steps steps(table, pipelines);
  steps.when(slow_path::counting_calls).before<count_call>(every_entry_point);
  for (const auto attend : attendants) attend(steps);
  os::run_in_forked_child([] {
    using namespace slow_path;
    of_process = always | not_started | (of_process & (tracking_stopped | emulating));
  });
}

CUresult dispatch(const EntryPoint& entry, void* function, void* const* arguments,
                  const os::Frame& hook, const Pipeline& pipeline, slow_path::Flags flags) {
  Call call(entry, function, arguments, hook);
  // A thread holds a lock here when a signal handler calls exit(), and an exit handler calls CUDA.
  if (thread_holds_lock() || is_reentry(call)) [[unlikely]]
    return call.call_driver();
  if ((flags & slow_path::tracking_stopped) != 0) [[unlikely]]
    return run_untracked(call, pipeline);
  try {
    if ((flags & slow_path::not_started) != 0) [[unlikely]] {
      start();
      flags |= slow_path::of_process;
    }
    const CUresult result = call.run(pipeline, flags);
    if (is_failure(result) && call.driver_result() == result) [[unlikely]]
      call_failed.announce(call, result);
    return result;
  } catch (const std::bad_alloc&) {
    give_up(call, "memory ran out");
  } catch (const std::system_error&) {
    give_up(call, "a thread could not be started");
  }
  return run_untracked(call, pipeline);
}

}  // namespace cuguard
