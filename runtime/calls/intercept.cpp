#include "runtime/calls/intercept.hpp"

#include <cstring>
#include <map>
#include <system_error>

#include "runtime/attention.hpp"
#include "runtime/base/locked.hpp"
#include "runtime/base/process_state.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/calls/call.hpp"
#include "runtime/calls/callbacks.hpp"
#include "runtime/calls/dead_handles.hpp"
#include "runtime/calls/leaks.hpp"
#include "runtime/calls/nodes.hpp"
#include "runtime/capture/closing.hpp"
#include "runtime/capture/watch.hpp"
#include "runtime/driver.hpp"
#include "runtime/gate/gate.hpp"
#include "runtime/managed/observe.hpp"
#include "runtime/managed/streams.hpp"
#include "runtime/report/report.hpp"

namespace cuguard {
namespace {

struct CallCounts {
  std::atomic<const EntryPoint*> table{nullptr};
  std::array<std::atomic<std::uint64_t>, 512> calls{};
};

std::vector<CallCount> count_calls() {
  const CallCounts& counts = process_state<CallCounts>();
  std::map<std::string_view, std::uint64_t> by_name;
  for (std::size_t index = 0; index < counts.calls.size(); ++index) {
    if (counts.calls[index] != 0) by_name[counts.table.load()[index].name] += counts.calls[index];
  }
  std::vector<CallCount> list;
  list.reserve(by_name.size());
  for (const auto& [name, calls] : by_name) list.push_back({name, calls});
  return list;
}

void report_last_findings() {
  if (attention::on(attention::tracking_stopped)) return;
  capture::report_unfinished();
  if (settings().leak_check) report_leaks();
}

// Runs at the first call of a process. Threads that race the first one do not wait for it.
[[gnu::cold, gnu::noinline]] void start(std::span<const EntryPoint> table) {
  attention::set(attention::counting_calls, settings().print_level == Severity::note);
  if (process_state<CallCounts>().table.exchange(table.data()) != nullptr) return;
  static constinit std::atomic<bool> watching_forks{false};
  if (!watching_forks.exchange(true)) {
    os::run_in_forked_child([] {
      attention::reasons =
          attention::not_started | (attention::reasons & attention::tracking_stopped);
    });
  }
  attention::set(attention::not_started, false);
  gate::notice_driver_use();
  begin_reporting({report_last_findings, count_calls});
}

// Whether this is not the host's call, but one of cuguard's own, one that the driver makes of
// itself, as WSL's loader does, or one that another interposer has led into a second hook.
bool is_reentry(const Call& call) {
  if (driver::in_own_call) return true;
  const Call* outer = Call::in_driver();
  if (outer == nullptr) return false;
  const std::optional<os::Module> caller = os::module_of(call.return_address());
  return std::strcmp(outer->entry.name, call.entry.name) == 0 || (caller && os::is_driver(*caller));
}

CUresult run_handler(Call& call) {
  const auto handle = [&] {
    return call.entry.handler != nullptr ? call.entry.handler(call) : call.forward();
  };
  if (call.entry.parameters.hands_out_nodes) {
    return track_nodes_handed_out(call, handle);
  }
  if (!blocks(call.entry.effect)) return handle();
  const bool drains_stream = call.entry.effect == Effect::sync_stream;
  const gate::DriverWait wait(call.entry.name, drains_stream ? key_of(call.stream()) : 0);
  return handle();
}

CUresult run_with_model(Call& call) {
  if (!attention::on(attention::ordering_streams)) return run_handler(call);
  return managed::observe(call, [&] { return run_handler(call); });
}

[[gnu::noinline]] CUresult run_through_layers(std::span<const EntryPoint> table, Call& call,
                                              bool may_name_dead_handle) {
  const EntryPoint& entry = call.entry;
  if (is_reentry(call)) return call.forward();
  if (attention::on(attention::tracking_stopped))
    return entry.always_handled ? entry.handler(call) : call.forward();
  if (attention::on(attention::not_started)) start(table);
  if (attention::on(attention::counting_calls))
    ++process_state<CallCounts>().calls.at(&entry - table.data());
  if (may_name_dead_handle || may_walk_broken_graph(entry)) {
    if (const std::optional<CUresult> verdict = check_handles(call)) return *verdict;
  }
  if (gate::running_callback != nullptr) {
    if (const std::optional<CUresult> verdict = check_call_from_callback(call)) return *verdict;
  }
  if (!attention::on(attention::capturing)) return run_with_model(call);
  return capture::watch(call, [&] { return run_with_model(call); });
}

// Shortcuts past run_through_layers() for an entry point without a handler: during a capture,
[[gnu::noinline]] CUresult watch_and_forward(Call& call) {
  return capture::watch(call, [&] { return call.forward(); });
}

// and on a limited device.
[[gnu::noinline]] CUresult observe_and_forward(Call& call) {
  return managed::observe(call, [&] { return call.forward(); });
}

[[gnu::cold, gnu::noinline]] CUresult give_up(Call& call, const char* reason) {
  stop_tracking(reason);
  return call.finish_untracked();
}

}  // namespace

void stop_tracking(const char* reason) {
  attention::set(attention::tracking_stopped, true);
  report_stop(reason);
  managed::open_everything();
}

CUresult intercept(std::span<const EntryPoint> table, const EntryPoint& entry, void* function,
                   const Invocation& invocation) {
  Call call(entry, function, invocation);
  // As when a signal handler calls exit(), and an exit handler calls CUDA.
  if (thread_holds_lock()) [[unlikely]]
    return call.forward();
  try {
    const bool is_nested =
        gate::running_callback != nullptr || driver::in_own_call || Call::in_driver() != nullptr;
    if (entry.is_plain && !invocation.may_name_dead_handle && !is_nested) [[likely]] {
      const std::uint32_t reasons = attention::reasons.load(std::memory_order_acquire);
      if (reasons == 0 && entry.handler != nullptr) return entry.handler(call);
      if (reasons == attention::capturing && entry.handler == nullptr)
        return watch_and_forward(call);
      if ((reasons & ~attention::limited_device) == attention::ordering_streams &&
          entry.handler == nullptr)
        return observe_and_forward(call);
    }
    return run_through_layers(table, call, invocation.may_name_dead_handle);
  } catch (const std::bad_alloc&) {
    if (call.interrupted()) throw;
    return give_up(call, "memory ran out");
  } catch (const std::system_error&) {
    if (call.interrupted()) throw;
    return give_up(call, "a thread could not be started");
  }
}

}  // namespace cuguard
