// The ways in which a capture stops: its end, the destroy of its origin, the end of its context,
// and the end of the process.
#include "runtime/checks/capture/parts.hpp"

#include <thread>

#include "policy/capture_end.hpp"
#include "runtime/checks/capture/failures.hpp"
#include "runtime/checks/capture/hierarchy.hpp"
#include "runtime/driver/own_calls.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/order/streams.hpp"
#include "runtime/state/registry/placeholders.hpp"

namespace cuguard::capture {
namespace {

constexpr const char* by_failed_capture = "when its capture failed";

CapturePtr capture_begun_on(CUstream stream) {
  const Locked<Captures> captures;
  const auto [capture, member] = captures->member(key_of(stream));
  return capture != nullptr && member == capture->members.data() ? captures->share(capture)
                                                                 : nullptr;
}

template <class Predicate>
std::vector<CapturePtr> captures_where(Predicate predicate) {
  CapturesAndRecords locked;
  std::vector<CapturePtr> captures = locked.captures->all();
  std::erase_if(captures, [&](const CapturePtr& each) { return !predicate(locked, *each); });
  return captures;
}

bool read_locked(const bool& field_of_capture) {
  const Locked<Captures> captures;
  return field_of_capture;
}

// Waits until no other thread is asking the driver about the origin.
CaptureFacts begin_closing(Capture& capture, bool abandoned) {
  CaptureFacts facts{.abandoned = abandoned};
  for (;; std::this_thread::yield()) {
    CapturesAndRecords locked;
    capture.closing = true;
    if (capture.pollers != 0) continue;
    facts.cancelled = capture.cancelled;
    facts.withheld = capture.withheld;
    facts.invalid = capture.culprit.evidence != Culprit::Evidence::none;
    facts.unjoined = !capture.order.unjoined().empty();
    facts.wrong_thread =
        capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture.began.tid != os::thread_id();
    if (Record* graph = capture.graph.alive()) {
      facts.nested = graph->owner != nullptr;
      facts.fragile = is_fragile(locked, *graph);
      facts.cancelled |= facts.nested && graph->root_graph().as<GraphState>().disposal_pending;
    }
    break;
  }
  if (facts.nested || facts.fragile || facts.cancelled) {
    facts.invalid = driver::capture_status(capture.origin) == CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  }
  return facts;
}

enum class GraphFate { handed_over, freed };

void forget_capture(const Capture& capture) { Locked<Captures>()->end(capture); }

// Runs a driver call that ends the capture, and frees its graph unless it says otherwise.
void end_in_driver(Capture& capture, absl::FunctionRef<Death()> describe_death, bool should_succeed,
                   absl::FunctionRef<std::optional<GraphFate>()> call_driver) {
  // Once freed, the graph's address may be reissued before the call returns, and its record with
  // it: so the parent is looked up first.
  Ref owner;
  Death death;
  const auto begin_retirement = [&] {
    death = describe_death();
    CapturesAndRecords locked;
    if (Record* graph = capture.graph.alive()) {
      if (graph->owner != nullptr) owner = graph->owner->ref();
      locked.registry.begin_retirement(*graph, death);
    }
  };
  // This walks the whole graph, which is slow for a program that captures into one graph many
  // times. So it is skipped before an end that should succeed.
  if (!should_succeed) begin_retirement();
  const std::optional<GraphFate> fate = call_driver();
  const bool freed = fate == GraphFate::freed;
  if (freed && should_succeed) begin_retirement();
  if (freed && owner.record != nullptr) {
    CapturesAndRecords locked;
    if (Record* node = owner.alive()) note_failed_child(*node, death, true);
  }
  if (freed || !should_succeed) settle_retirement(capture.graph, freed);
  if (fate) return forget_capture(capture);
  const Locked<Captures> captures;
  capture.closing = false;
}

bool end_intact(const Capture& capture) {
  CUgraph graph = driver::captured_graph(capture.origin);
  auto nodes = graph != nullptr ? driver::nodes_of(graph) : std::nullopt;
  if (!nodes) return false;
  // Depending on every node joins every fork.
  const auto join = DRIVER(cuStreamUpdateCaptureDependencies);
  const bool is_joined = nodes->empty() || join(capture.origin, nodes->data(), nodes->size(),
                                                CU_STREAM_SET_CAPTURE_DEPENDENCIES) == CUDA_SUCCESS;
  return is_joined && DRIVER(cuStreamEndCapture)(capture.origin, &graph) == CUDA_SUCCESS;
}

// Ends the capture for the host without letting the driver free its graph.
void end_gently(Capture& capture, CaptureEnd plan, const Death& death) {
  const bool ended = plan == CaptureEnd::end_intact && end_intact(capture);
  if (ended) forget_capture(capture);
  {
    CapturesAndRecords locked;
    capture.withheld = !ended;
    if (!ended) slow_path::set(slow_path::capture_failed_unseen_by_driver, true);
    Record* graph = capture.graph.alive();
    if (graph == nullptr) return;
    if (graph->owner != nullptr) return note_failed_child(*graph->owner, death, false);
    if (std::exchange(graph->as<GraphState>().disposal_pending, true)) return;
    graph->death = death;
  }
  dispose_of(capture.graph);
}

// A capture that has ended may be the one that others were waiting for.
void finish_deferred_work() {
  const auto can_end_now = [](CapturesAndRecords& locked, Capture& capture) {
    Record* graph = capture.graph.alive();
    return capture.withheld && graph != nullptr && !is_fragile(locked, *graph) &&
           capture.is_reachable() && !std::exchange(capture.ending_late, true);
  };
  for (std::vector<CapturePtr> ready; !(ready = captures_where(can_end_now)).empty();) {
    for (const CapturePtr& capture : ready) {
      const auto death = [] {
        return Death{CallSite::remember().timed(), "cuStreamEndCapture", by_failed_capture};
      };
      end_in_driver(*capture, death, false, [&] {
        CUgraph graph = nullptr;
        const CUresult result = DRIVER(cuStreamEndCapture)(capture->origin, &graph);
        return result == CUDA_SUCCESS ? GraphFate::handed_over : GraphFate::freed;
      });
      if (read_locked(capture->origin_destroyed)) DRIVER(cuStreamDestroy_v2)(capture->origin);
    }
  }
  dispose_of_pending();
  report_endless_captures();
}

// Leaves the driver's cuStreamDestroy to finish_deferred_work, unless the capture is over by now.
bool defer_origin_destroy(Capture& capture, const Death& death) {
  CapturesAndRecords locked;
  if (locked.captures->share(&capture) == nullptr) return false;
  capture.origin_destroyed = true;
  Record* record = locked.registry.find_live(Kind::stream, capture.origin);
  if (record != nullptr) locked.registry.retire(*record, death);
  return true;
}

CaptureEnd plan_for(const CaptureFacts& facts) {
  return takes_precautions() ? plan_capture_end(facts) : CaptureEnd::forward;
}

CUresult end_capture(Call& call, CUstream, CUgraph* graph) {
  const CapturePtr capture = capture_begun_on(call.stream());
  if (capture == nullptr) return call.proceed();
  const CaptureFacts facts = begin_closing(*capture, false);
  const CaptureEnd plan = plan_for(facts);
  const auto death = [&] { return death_by(call, by_failed_capture); };
  CUresult result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  if (plan == CaptureEnd::forward) {
    const bool should_succeed = !facts.invalid && !facts.unjoined && !facts.wrong_thread;
    end_in_driver(*capture, death, should_succeed, [&]() -> std::optional<GraphFate> {
      result = call.proceed();
      if (result == CUDA_SUCCESS) return GraphFate::handed_over;
      const bool failed = result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                          result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED ||
                          result == CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD ||
                          result == CUDA_ERROR_GRAPH_RECAPTURE_FAILURE;
      return failed ? std::optional(GraphFate::freed) : std::nullopt;
    });
  } else {
    if (facts.wrong_thread) {
      result = CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    } else if (!facts.invalid && !facts.cancelled) {
      result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    }
    if (graph != nullptr) *graph = nullptr;
    end_gently(*capture, plan, death());
  }
  if (result != CUDA_SUCCESS) {
    report_failure(call, *capture, result, plan == CaptureEnd::forward);
  }
  if (facts.nested || facts.fragile) finish_deferred_work();
  return result;
}

CUresult destroy_origin(Call& call, CUstream stream) {
  const CapturePtr capture = is_default_stream(stream) ? nullptr : capture_begun_on(stream);
  if (capture == nullptr) return call.proceed();
  const CaptureFacts facts = begin_closing(*capture, true);
  const auto death = [&] { return death_by(call, "when its capture's origin was destroyed"); };
  CUresult result = CUDA_SUCCESS;
  const CaptureEnd plan = plan_for(facts);
  if (!facts.withheld)
    report_abandoned(*capture, "its origin stream was destroyed", CallSite::now());
  if (!facts.withheld && plan == CaptureEnd::forward) {
    end_in_driver(*capture, death, false, [&] {
      result = call.proceed();
      return result == CUDA_SUCCESS ? std::optional(GraphFate::freed) : std::nullopt;
    });
  } else {
    if (!facts.withheld) end_gently(*capture, plan, death());
    note_stream_destroyed(call, stream);
    if (!defer_origin_destroy(*capture, death_by(call))) result = call.proceed();
  }
  if (facts.nested || facts.fragile) finish_deferred_work();
  return result;
}

void prepare_for_context_end(Call& call, const ContextEnd& end) {
  if (!end.is_certain) return;
  std::vector<CapturePtr> captures = captures_where(
      [&](CapturesAndRecords&, Capture& each) { return each.context == end.context; });
  // A child's capture began after its parent's, and must end before it.
  std::ranges::reverse(captures);
  for (const CapturePtr& capture : captures) {
    const CaptureFacts facts = begin_closing(*capture, true);
    if (facts.withheld || !capture->is_reachable() || plan_for(facts) != CaptureEnd::end_intact)
      continue;
    report_abandoned(*capture, "its context ended", CallSite::now());
    end_gently(*capture, CaptureEnd::end_intact,
               death_by(call, "when its capture's context ended"));
  }
  if (!captures.empty()) finish_deferred_work();
}

void close_with_context(Call& call, const ContextEnd& end) {
  const auto is_there = [&](CapturesAndRecords&, Capture& each) {
    return each.context == end.context;
  };
  for (const CapturePtr& capture : captures_where(is_there)) {
    if (end.is_certain && !read_locked(capture->withheld))
      report_abandoned(*capture, "its context ended", CallSite::now());
    {
      const Locked<Captures> captures;
      capture->closing = true;
    }
    // Only the certain end of a context that is not green is known to free the graph.
    if (end.is_certain && !end.is_green) {
      const auto death = [&] { return death_by(call, "when its capture's context ended"); };
      end_in_driver(*capture, death, false, [] { return GraphFate::freed; });
      continue;
    }
    forget_capture(*capture);
    Registry registry;
    if (Record* graph = capture->graph.alive()) registry.forget(*graph);
  }
}

void report_unfinished() {
  const auto is_open = [](CapturesAndRecords&, Capture& each) { return !each.withheld; };
  for (const CapturePtr& capture : captures_where(is_open)) {
    report_abandoned(*capture, "the process exited", {});
  }
}

}  // namespace

void attend_to_closing(const Steps& steps) {
  steps.when(slow_path::capturing).around<end_capture, cuStreamEndCapture>();
  steps.when(slow_path::capturing).around<destroy_origin, cuStreamDestroy, cuStreamDestroy_v2>();
  context_ending.subscribe(prepare_for_context_end);
  context_ended.subscribe(close_with_context);
  process_ending.subscribe(report_unfinished);
}

}  // namespace cuguard::capture
