#include "runtime/state/captures.hpp"

#include "runtime/base/word_hash.hpp"
#include "runtime/driver/own_calls.hpp"
#include "runtime/state/contexts.hpp"

namespace cuguard {
namespace {

void note_beginning(Call& call) {
  CUstream stream = call.stream();
  const StreamFacts facts = facts_of(stream);
  auto capture = std::make_shared<Capture>();
  capture->members.push_back({key_of(stream), stream, facts.number});
  capture->origin = stream;
  capture->origin_key = key_of(stream);
  capture->origin_number = facts.number;
  capture->mode = call.first<CUstreamCaptureMode>(Role::capture_mode);
  capture->context = facts.context.handle;
  capture->began = call.site();
  auto* given = call.first<CUgraph>(Role::graph);
  CUgraph graph = given != nullptr ? given : call.begun_graph;
  const Locked<Captures> captures;
  if (Registry registry(Kind::graph, graph);
      Record* record = registry.find_live(Kind::graph, graph)) {
    auto& state = record->as<GraphState>();
    // A graph that was given may hold the kernels of an earlier capture.
    state.has_added_nodes |= given != nullptr && !state.untouched;
    state.untouched = false;
    capture->graph = record->ref();
  }
  captures->begin(std::move(capture));
}

void note_wait(Call& call, CUstream, CUevent event) {
  CUstream stream = call.stream();
  {
    const Locked<Captures> captures;
    captures->wait_for_event(event, key_of(stream));
    if (!captures->would_fork(event, key_of(stream))) return;
  }
  if (driver::capture_status(stream) == CU_STREAM_CAPTURE_STATUS_NONE) return;
  const Member fork{key_of(stream), stream, facts_of(stream).number, call.site()};
  const Locked<Captures> captures;
  captures->fork(event, fork);
  captures->wait_for_event(event, fork.key);
}

void note_record(Call& call, CUevent event) {
  Locked<Captures>()->record_event(event, key_of(call.stream()));
}

// Returns whether doing the same again would add nothing. Only a fork can be left unjoined, so only
// a fork's operations are counted.
[[gnu::noinline]] bool note_new_work(Call& call, StreamKey key, CUfunction kernel) {
  const CallSite now =
      Captures::has_forks.load(std::memory_order_relaxed) ? call.site() : CallSite{};
  const Locked<Captures> captures;
  const auto [capture, member] = captures->member(key);
  if (member == nullptr) return true;
  if (kernel != nullptr) capture->kernels.push_back(kernel);
  if (member == capture->members.data()) return true;
  capture->order.add_operation(capture->index_of(*member));
  member->last_operation = now;
  member->last_call = call.entry.name;
  return false;
}

// Takes no lock for a kernel that this thread has lately put in this stream.
void note_work(Call& call) {
  static constinit thread_local std::array<std::uint64_t, 16> noted{};
  const StreamKey key = key_of(call.stream());
  auto* kernel = call.first<CUfunction>(Role::function);
  WordHash work;
  work.add(key, reinterpret_cast<std::uintptr_t>(kernel));
  work.add(Captures::membership_changes.load(std::memory_order_relaxed), 0);
  std::uint64_t& slot = noted[work.value() % noted.size()];
  if (slot != work.value() && note_new_work(call, key, kernel)) slot = work.value();
}

void note_destroy(Call&, CUstream stream) {
  if (!is_default_stream(stream)) Locked<Captures>()->leave(key_of(stream));
}

}  // namespace

bool is_member_of_capture(CUstream stream) {
  if (!slow_path::is_on(slow_path::capturing)) return false;
  static constinit thread_local std::array<std::pair<StreamKey, std::uint64_t>, 16> members{};
  const std::pair asked(key_of(stream),
                        Captures::membership_changes.load(std::memory_order_relaxed));
  auto& known = members[hash_address(stream) >> 60];
  if (asked != known && Locked<Captures>()->member(asked.first).first != nullptr) known = asked;
  return asked == known;
}

bool is_capturing(CUstream stream) {
  const std::optional<CUstreamCaptureStatus> status = driver::capture_status(stream);
  return status ? status != CU_STREAM_CAPTURE_STATUS_NONE : is_member_of_capture(stream);
}

void track_captures(const Steps& steps) {
  steps.after<note_beginning>(with_effect<Effect::begin_capture>);
  const Steps capturing = steps.when(slow_path::capturing);
  capturing.after<note_wait, cuStreamWaitEvent>();
  capturing.after<note_record, cuEventRecord, cuEventRecordWithFlags>();
  capturing.after<note_work>([](const EntryPoint& entry) {
    return takes_place_in_stream(entry.effect) && !entry.parameters.has(Role::event);
  });
  capturing.before<note_destroy, cuStreamDestroy, cuStreamDestroy_v2>();
}

}  // namespace cuguard
