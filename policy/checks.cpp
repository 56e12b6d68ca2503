#include "policy/checks.hpp"

#include <algorithm>
#include <array>

namespace cuguard {
namespace {

using enum Check;
using enum Severity;

constexpr auto checks = std::to_array<CheckSpec>({
    {stream_destroy_unsynchronized, "stream-destroy-unsynchronized", warning,
     "A stream was destroyed with work that nothing had waited for",
     "synchronize the stream before destroying it"},
    {stream_sync_timeout, "stream-sync-timeout", warning,
     "The wait before a stream's destruction was cut short or could not be made",
     "let the stream's work finish before the destroy, or raise CUGUARD_SYNC_TIMEOUT"},
    {double_destroy, "double-destroy", error, "A handle was destroyed that was already dead",
     "give the handle one owner, and forget it once it is destroyed"},
    {use_after_destroy, "use-after-destroy", error, "A handle was used after its destruction",
     "keep the handle alive until its last use"},
    {capture_invalidated, "capture-invalidated", error, "A call invalidated a stream capture",
     "move the invalidating call before or after the capture"},
    {capture_unjoined, "capture-unjoined", error,
     "A capture ended with work on a forked stream that was not joined",
     "record an event on each fork, and make the origin stream wait for it before the end"},
    {capture_abandoned, "capture-abandoned", warning,
     "The origin stream was destroyed, or the process ended, in mid-capture",
     "end the capture on every path, including those that throw"},
    {destroy_during_capture, "destroy-during-capture", warning,
     "A clean-up call would have invalidated a capture",
     "release old objects, or run the garbage collector, before the capture begins"},
    {user_object_over_release, "user-object-over-release", error,
     "A user-object reference was released that the caller does not hold",
     "release each reference once, and none that was moved into a graph"},
    {callback_after_unload, "callback-after-unload", error,
     "A library was closed while the driver still held its function",
     "finish the work and destroy the graphs that call the library before closing it"},
    {callback_calls_cuda, "callback-calls-cuda", warning,
     "A destructor or host function called the driver",
     "hand the CUDA call to another thread, and do not wait for it in the callback"},
    {callback_stalled, "callback-stalled", warning,
     "A destructor or host function does not return while a thread waits for it",
     "release the GIL, and any lock that the callback takes, before waiting for the GPU"},
    {teardown_after_shutdown, "teardown-after-shutdown", note,
     "A callback was withheld or abandoned because its interpreter had gone",
     "destroy graphs and synchronize before the interpreter exits"},
    {managed_access_while_busy, "managed-access-while-busy", error,
     "The host touched managed memory that the GPU held",
     "synchronize after the launch, before the host touches any managed memory"},
    {graph_uses_freed, "graph-uses-freed", error,
     "A graph was instantiated or launched after memory, code or an event that it names had gone",
     "keep what a graph names for as long as the graph, and refill a buffer in place"},
    {free_while_in_use, "free-while-in-use", error,
     "Memory was freed, unmapped or reused with no order after its last use on some stream",
     "make the free wait for that stream: with an event, or in PyTorch with record_stream"},
    {host_buffer_overwritten, "host-buffer-overwritten", warning,
     "The pinned source of a queued copy changed before the copy was known to be done",
     "wait for an event that follows the copy before refilling its source"},
    {wrong_context, "wrong-context", warning,
     "A call failed because its stream, event or function belong to different contexts",
     "make each handle on the device, and in the context, where it is used"},
    {device_fault, "device-fault", error, "Work on the GPU faulted, and its context is lost",
     "check the suspects; CUDA_LAUNCH_BLOCKING=1 narrows them to one"},
    {call_after_fork, "call-after-fork", error,
     "A forked child used or freed what its parent had made",
     "start workers with spawn or forkserver, or fork before the first CUDA call"},
    {call_after_shutdown, "call-after-shutdown", note,
     "A destructor called CUDA after the driver or the runtime had shut down",
     "release CUDA objects before main returns, not in a static or thread-local destructor"},
    {leak, "leak", warning, "A handle was still alive when the process ended",
     "destroy the handle, or whatever holds it, before the process ends"},
});

static_assert(std::ranges::all_of(checks, [](const CheckSpec& spec) {
  return &spec == &checks[static_cast<std::size_t>(spec.check)];
}));

constexpr std::array<std::string_view, 3> severity_names{"note", "warning", "error"};

}  // namespace

std::span<const CheckSpec> check_specs() { return checks; }

const CheckSpec& spec_of(Check check) { return checks.at(static_cast<std::size_t>(check)); }

const CheckSpec* find_check(std::string_view name) {
  const auto found = std::ranges::find(checks, name, &CheckSpec::name);
  return found == checks.end() ? nullptr : &*found;
}

std::string_view name_of(Severity severity) {
  return severity_names[static_cast<std::size_t>(severity)];
}

std::optional<Severity> find_severity(std::string_view name) {
  const auto found = std::ranges::find(severity_names, name);
  if (found == severity_names.end()) return std::nullopt;
  return static_cast<Severity>(found - severity_names.begin());
}

}  // namespace cuguard
