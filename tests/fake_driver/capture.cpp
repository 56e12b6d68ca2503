#include "capture.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "api.hpp"
#include "stream.hpp"

namespace fake {
namespace {

auto& open_captures = *new std::vector<Capture*>;

Graph& captured_graph(const Capture& capture) {
  Graph& graph = crash_unless(find_graph(capture.graph));
  if (graph.capture != &capture) crash();
  return graph;
}

void invalidate(Capture& capture) {
  captured_graph(capture);
  capture.invalidated = true;
}

template <class Conflicts>
void forbid(CUresult code, Conflicts conflicts) {
  bool allowed = true;
  for (Capture* capture : open_captures) {
    if (!conflicts(*capture)) continue;
    invalidate(*capture);
    allowed = false;
  }
  require(allowed, code);
}

bool has_blocking_stream(const Capture& capture, const Context& context) {
  return std::ranges::any_of(capture.streams, [&](const Stream* stream) {
    return stream->queue->blocking && &stream->context() == &context;
  });
}

// True when all that the forks did comes before the origin's frontier.
bool is_joined(const Capture& capture) {
  std::unordered_set<CUgraphNode> loose(capture.loose_ends.begin(), capture.loose_ends.end());
  for (std::size_t index = 1; index < capture.streams.size(); ++index) {
    const auto& nodes = capture.streams[index]->frontier.nodes;
    loose.insert(nodes.begin(), nodes.end());
  }
  std::unordered_set<CUgraphNode> seen;
  std::vector<CUgraphNode> pending = capture.streams[0]->frontier.nodes;
  while (!loose.empty() && !pending.empty()) {
    CUgraphNode node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    loose.erase(node);
    const auto& earlier = node_of(node).dependencies.nodes;
    pending.insert(pending.end(), earlier.begin(), earlier.end());
  }
  return loose.empty();
}

// A failed capture frees its graph, even the caller's own or one that a node owns.
void end_capture(Stream& origin, bool keep_graph) {
  const std::shared_ptr<Capture> capture = origin.capture;
  Graph& graph = captured_graph(*capture);
  graph.capture = nullptr;
  for (Stream* stream : std::exchange(capture->streams, {})) {
    stream->capture = nullptr;
    stream->frontier = {};
  }
  capture->ended = true;
  std::erase(open_captures, capture.get());
  if (!keep_graph) destroy_graph(graph);
}

Stream& stream_to_capture(CUstream handle, CUstreamCaptureMode mode) {
  Stream& stream = stream_with_legacy_check(handle);
  require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  require(!stream.is_legacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!stream.capture, CUDA_ERROR_ILLEGAL_STATE);
  return stream;
}

void begin_capture(Stream& stream, Graph& graph, CUstreamCaptureMode mode) {
  stream.capture = std::make_shared<Capture>(
      Capture{next_id(), this_thread().id, mode, graph.handle(), {&stream}});
  graph.capture = stream.capture.get();
  open_captures.push_back(stream.capture.get());
}

Node& recapture_node(Capture& capture, const Dependencies& frontier, const Action& action) {
  auto& [next, on_change, data] = *capture.recapture;
  if (next == captured_graph(capture).nodes.end() || (*next)->type() != action.params.type ||
      !std::ranges::is_permutation((*next)->dependencies.nodes, frontier.nodes)) {
    break_capture(capture, CUDA_ERROR_GRAPH_RECAPTURE_FAILURE);
  }
  Node& node = **next++;
  const CUgraphNodeParams &old = node.action.params, &fresh = action.params;
  CUresult verdict = CUDA_SUCCESS;
  if (on_change && std::memcmp(old.reserved1, fresh.reserved1, sizeof old.reserved1) != 0) {
    const HostCode host_code(Rule::in_callback);
    verdict = on_change(data, node.handle(), &old, &fresh, CU_GRAPH_RECAPTURE_ELIGIBLE_FOR_UPDATE);
  }
  if (verdict != CUDA_SUCCESS) break_capture(capture, CUDA_ERROR_GRAPH_RECAPTURE_FAILURE);
  node.action = action;
  return node;
}

}  // namespace

void require_valid(const Capture& capture) {
  require(!capture.invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

void break_capture(Capture& capture, CUresult code) {
  invalidate(capture);
  fail(code);
}

void forbid_as_unsafe() {
  const Thread& thread = this_thread();
  if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  forbid(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&](const Capture& capture) {
    if (capture.thread == thread.id) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  });
}

void forbid_during_any_capture(const Context& context) {
  forbid(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
         [&](const Capture& capture) { return capture.streams[0]->context().is_part_of(context); });
}

void forbid_during_blocking_capture(const Context& context) {
  forbid(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
         [&](const Capture& capture) { return has_blocking_stream(capture, context); });
}

void capture_action(Stream& stream, const Action& action) {
  Capture& capture = *stream.capture;
  require_valid(capture);
  Node& node = capture.recapture ? recapture_node(capture, stream.frontier, action)
                                 : add_node(captured_graph(capture), stream.frontier, action);
  stream.frontier.nodes = {node.handle()};
  stream.frontier.data = {{}};
}

void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture,
                  const Dependencies& frontier) {
  require(!capture->ended && !capture->invalidated);
  if (stream.is_legacy()) break_capture(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!stream.capture) {
    stream.capture = capture;
    capture->streams.push_back(&stream);
  } else if (stream.capture != capture) {
    invalidate(*stream.capture);
    break_capture(*capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  stream.frontier.include(frontier);
}

void leave_capture(Stream& stream) {
  if (!stream.capture) return;
  Capture& capture = *stream.capture;
  if (capture.streams[0] == &stream) return end_capture(stream, false);
  std::erase(capture.streams, &stream);
  for (CUgraphNode node : stream.frontier.nodes) capture.loose_ends.push_back(node);
}

void api::cuStreamBeginCapture(CUstream handle) {
  api::cuStreamBeginCapture_v2(handle, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

void api::cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
  Stream& stream = stream_to_capture(handle, mode);
  begin_capture(stream, create_graph(), mode);
}

void api::cuStreamBeginCaptureToGraph(CUstream handle, CUgraph graph_handle,
                                      const CUgraphNode* nodes, const CUgraphEdgeData* data,
                                      size_t count, CUstreamCaptureMode mode) {
  Stream& stream = stream_to_capture(handle, mode);
  Graph& graph = graph_of(graph_handle);
  require(!graph.capture, CUDA_ERROR_ILLEGAL_STATE);
  stream.frontier = dependencies_in(graph, nodes, data, count);
  begin_capture(stream, graph, mode);
}

void api::cuStreamBeginRecaptureToGraph(CUstream handle, CUstreamCaptureMode mode,
                                        CUgraph graph_handle, CUgraphRecaptureCallback on_change,
                                        void* data) {
  api::cuStreamBeginCaptureToGraph(handle, graph_handle, nullptr, nullptr, 0, mode);
  Graph& graph = graph_of(graph_handle);
  graph.capture->recapture = Recapture{graph.nodes.begin(), on_change, data};
  graph.references.release_all();
}

void api::cuStreamEndCapture(CUstream handle, CUgraph* out) {
  Stream& stream = stream_of(handle);
  put_if_asked(out, nullptr);
  Capture& capture = required(stream.capture.get(), CUDA_ERROR_ILLEGAL_STATE);
  if (capture.streams[0] != &stream) break_capture(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  CUresult result = CUDA_SUCCESS;
  if (capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture.thread != this_thread().id) {
    result = CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  } else if (capture.invalidated) {
    result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  } else if (!is_joined(capture)) {
    result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  } else if (capture.recapture && capture.recapture->next != captured_graph(capture).nodes.end()) {
    result = CUDA_ERROR_GRAPH_RECAPTURE_FAILURE;
  }
  CUgraph graph = capture.graph;
  // After a failed recapture, cuda.h leaves it to the caller to destroy the graph.
  end_capture(stream, result == CUDA_SUCCESS || capture.recapture);
  require(result == CUDA_SUCCESS, result);
  put_if_asked(out, graph);
}

void api::cuStreamGetCaptureInfo_v3(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                    CUgraph* graph, const CUgraphNode** nodes,
                                    const CUgraphEdgeData** data, size_t* count) {
  const Stream& stream = stream_of(handle);
  required(status) = CU_STREAM_CAPTURE_STATUS_NONE;
  if (stream.is_legacy()) {
    for (const Capture* capture : open_captures) {
      require(!has_blocking_stream(*capture, stream.context()), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }
  }
  if (!stream.capture) return;

  *status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  if (stream.capture->invalidated) return;
  *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  put_if_asked(id, stream.capture->id);
  put_if_asked(graph, stream.capture->graph);
  put_if_asked(nodes, stream.frontier.nodes.data());
  put_if_asked(data, stream.frontier.data.data());
  put_if_asked(count, stream.frontier.nodes.size());
}

void api::cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                    CUgraph* graph, const CUgraphNode** nodes, size_t* count) {
  api::cuStreamGetCaptureInfo_v3(handle, status, id, graph, nodes, nullptr, count);
}

void api::cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id) {
  api::cuStreamGetCaptureInfo_v2(handle, status, id, nullptr, nullptr, nullptr);
}

void api::cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  api::cuStreamGetCaptureInfo(handle, status, nullptr);
}

void api::cuStreamUpdateCaptureDependencies_v2(CUstream handle, CUgraphNode* nodes,
                                               const CUgraphEdgeData* data, size_t count,
                                               unsigned flags) {
  Stream& stream = stream_of(handle);
  require(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  require_valid(required(stream.capture.get(), CUDA_ERROR_ILLEGAL_STATE));
  const Dependencies given = dependencies_in(captured_graph(*stream.capture), nodes, data, count);
  if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) stream.frontier = {};
  stream.frontier.include(given);
}

void api::cuStreamUpdateCaptureDependencies(CUstream handle, CUgraphNode* nodes, size_t count,
                                            unsigned flags) {
  api::cuStreamUpdateCaptureDependencies_v2(handle, nodes, nullptr, count, flags);
}

void api::cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  require(required(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
  std::swap(*mode, this_thread().capture_mode);
}

}  // namespace fake
