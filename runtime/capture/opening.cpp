#include "runtime/capture/opening.hpp"

#include "runtime/calls/contexts.hpp"
#include "runtime/calls/dead_handles.hpp"
#include "runtime/calls/lifetime.hpp"
#include "runtime/calls/stream_sync.hpp"
#include "runtime/capture/blame.hpp"
#include "runtime/driver.hpp"
#include "runtime/gate/gate.hpp"
#include "runtime/tracker.hpp"

namespace cuguard {
namespace {

// `start` begins the capture and gives its graph, whose record `graph_of` finds or makes.
template <class Start, class GraphOf>
CUresult begin(Call& call, CUstreamCaptureMode mode, Start start, GraphOf graph_of) {
  CUstream stream = call.stream();
  capture::listen_to_driver_log();
  auto capture = std::make_shared<Capture>();
  Member& origin = capture->members.emplace_back(capture::new_member(stream));
  CUgraph graph = nullptr;
  if (const CUresult result = start(graph); result != CUDA_SUCCESS) {
    capture::discard(origin);
    return result;
  }
  const StreamFacts facts = facts_of(stream);
  capture->origin = stream;
  capture->origin_key = origin.key;
  capture->origin_number = origin.number = facts.number;
  capture->mode = mode;
  capture->context = facts.context;
  capture->began = call.site();
  const Locked<Captures> captures;
  if (graph != nullptr) {
    Registry registry(Kind::graph, graph);
    if (Record* record = graph_of(registry, graph)) {
      record->as<GraphState>().untouched = false;
      capture->graph = record->ref();
    }
  }
  captures->begin(std::move(capture));
  return CUDA_SUCCESS;
}

bool has_strict_outer_capture(CUgraph graph, CUstreamCaptureMode mode) {
  Tracker tracker;
  const Record* record = tracker.registry.find_live(Kind::graph, graph);
  return std::ranges::any_of(tracker.captures->all(), [&](const CapturePtr& outer) {
    return outer->mode == mode && outer->began.tid == os::thread_id() &&
           is_nested_in(record, outer->graph.alive());
  });
}

// Shows the host its own host functions, where the driver holds their trampolines.
CUresult relay_mismatch(void* data, CUgraphNode node, const CUgraphNodeParams* original,
                        const CUgraphNodeParams* recaptured, CUgraphRecaptureStatus status) {
  std::array<CUgraphNodeParams, 2> copies;
  const auto unguard = [](const CUgraphNodeParams*& params, CUgraphNodeParams& copy) {
    if (params == nullptr || params->type != CU_GRAPH_NODE_TYPE_HOST) return;
    copy = *params;
    copy.host.fn = gate::unguard_host_function(copy.host.fn);
    params = &copy;
  };
  unguard(original, copies[0]);
  unguard(recaptured, copies[1]);
  const auto& host = *static_cast<const RecaptureCallback*>(data);
  return host.function(host.data, node, original, recaptured, status);
}

}  // namespace

Member capture::new_member(CUstream stream) {
  return {.key = key_of(stream), .stream = stream, .earlier_work = mark_earlier_work(stream)};
}

void capture::discard(const Member& member) {
  if (member.earlier_work != nullptr) DRIVER(cuEventDestroy_v2)(member.earlier_work);
}

namespace handlers {

CUresult begin_capture(Call& call) {
  const bool has_mode = call.entry.parameters.count > 1;
  const auto mode =
      has_mode ? call.argument<CUstreamCaptureMode>(1) : CU_STREAM_CAPTURE_MODE_GLOBAL;
  CUstream stream = call.stream();
  const auto start = [&](CUgraph& graph) {
    for (;;) {
      if (const CUresult result = call.forward(); result != CUDA_SUCCESS) return result;
      CUstreamCaptureStatus status{};
      graph = nullptr;
      DRIVER(cuStreamGetCaptureInfo_v2)(stream, &status, nullptr, &graph, nullptr, nullptr);
      if (graph == nullptr) distrust_freed_addresses();
      // A capture whose graph has a quarantined address is ended at once, to leave a shell there.
      if (graph == nullptr || !protecting() || !is_quarantined(graph)) return CUDA_SUCCESS;
      if (CUgraph empty = nullptr; DRIVER(cuStreamEndCapture)(stream, &empty) == CUDA_SUCCESS) {
        set_graph_aside(empty);
      } else if (driver::capture_status(stream) != CU_STREAM_CAPTURE_STATUS_NONE) {
        return CUDA_SUCCESS;
      }
    }
  };
  return begin(call, mode, start, [&](Registry& registry, CUgraph graph) {
    return &registry.add(Kind::graph, graph, nullptr, call.site());
  });
}

CUresult begin_capture_to_graph(Call& call, CUstream, CUgraph graph) {
  auto& mode = call.argument<CUstreamCaptureMode>(5);
  // The outer capture forbids the same calls already. Were such a call to invalidate both, neither
  // could be ended without a crash.
  if (protecting() && has_strict_outer_capture(graph, mode)) mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  const auto start = [&](CUgraph& its_graph) {
    its_graph = graph;
    return call.forward();
  };
  return begin(call, mode, start, [&](Registry& registry, CUgraph) {
    Record* record = registry.find_live(Kind::graph, graph);
    // It may hold the kernels of an earlier capture.
    if (record != nullptr && !record->as<GraphState>().untouched) {
      record->as<GraphState>().has_added_nodes = true;
    }
    return record;
  });
}

// A recapture releases the graph's user objects and shows its nodes to a callback, unseen.
CUresult begin_recapture(Call& call, CUstream, CUstreamCaptureMode mode, CUgraph graph,
                         CUgraphRecaptureCallback& callback, void*& data) {
  // Should memory run out it is leaked, since the driver may hold it by then.
  auto* host = new RecaptureCallback{callback, data};
  if (callback != nullptr) {
    callback = relay_mismatch;
    data = host;
  }
  const auto start = [&](CUgraph&) {
    const CUresult result = call.forward();
    if (result != CUDA_SUCCESS) return result;
    distrust_freed_addresses();
    Registry registry(Kind::graph, graph);
    if (Record* record = registry.find_live(Kind::graph, graph)) registry.forget(*record);
    return result;
  };
  const CUresult result =
      begin(call, mode, start, [](Registry&, CUgraph) -> Record* { return nullptr; });
  const Locked<Captures> captures;
  std::unique_ptr<RecaptureCallback> owned(host);
  Capture* capture = captures->member(key_of(call.stream())).first;
  if (result == CUDA_SUCCESS && capture != nullptr) capture->on_mismatch = std::move(owned);
  return result;
}

}  // namespace handlers
}  // namespace cuguard
