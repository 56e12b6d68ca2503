// Whole captures, with forks, into new graphs and into existing ones.
#include "tests/stress/program.hpp"

namespace stress {
namespace {

void order(Program& p, CUstream first, CUstream second) {
  CUevent event = new_event(p);
  OK(cuEventRecord(event, first));
  OK(cuStreamWaitEvent(second, event, 0));
  OK(cuEventDestroy(event));
}

void restate_dependencies(Program& p, CUstream stream) {
  CUstreamCaptureStatus status;
  const CUgraphNode* latest;
  std::size_t count;
  launch_kernel(p, stream);
  OK(cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &latest, nullptr, &count));
  require(count == 1, "a capture goes on from its latest launch");
  CUgraphNode node = *latest;
  OK(cuStreamUpdateCaptureDependencies(stream, &node, nullptr, 1,
                                       CU_STREAM_SET_CAPTURE_DEPENDENCIES));
}

// Returns the graph as the driver shows it in mid-capture.
CUgraph fill_capture(Program& p, CUstream origin, bool kernels_only) {
  std::vector<CUstream> members{origin};
  for (unsigned steps = 1 + p.below(6); steps > 0; --steps) {
    CUstream member = p.pick(members);
    if (p.one_in(3)) {
      // Work queued before a stream joins a capture is no part of it.
      members.push_back(new_stream(p));
      if (p.one_in(2)) launch_kernel(p, members.back());
      order(p, member, members.back());
    } else if (p.one_in(8)) {
      restate_dependencies(p, member);
    } else {
      kernels_only ? launch_kernel(p, member) : queue_work(p, member);
    }
  }
  for (CUstream fork : std::span(members).subspan(1)) {
    order(p, fork, origin);
    p.one_in(2) ? OK(cuStreamDestroy(fork)) : p.streams.push_back(fork);
  }
  CUstreamCaptureStatus status;
  CUgraph graph;
  OK(cuStreamGetCaptureInfo(origin, &status, nullptr, &graph, nullptr, nullptr, nullptr));
  require(status == CU_STREAM_CAPTURE_STATUS_ACTIVE, "the capture is unharmed");
  return graph;
}

void end_capture(Program& p, CUstream origin, CUgraph shown) {
  CUgraph graph;
  OK(cuStreamEndCapture(origin, &graph));
  require(graph == shown, "a capture's graph keeps its handle");
  count_nodes(p, graph);
}

template <CUstreamCaptureMode mode>
void capture_new_graph(Program& p) {
  CUstream origin = some_stream(p);
  OK(cuStreamBeginCapture(origin, mode));
  Root& root = adopt_root(p, fill_capture(p, origin, false));
  root.weight = 6;
  if (p.one_in(3)) {
    Object& object = some_held_object(p);
    OK(cuGraphRetainUserObject(root.handle, object.handle, 1, 0));
    root.references.push_back(&object);
  }
  end_capture(p, origin, root.handle);
}

void capture_into_graph(Program& p) {
  auto [root, graph] = some_place(p);
  if (&graph != &root && !graph.in_body) return;
  CUstream origin = some_stream(p);
  OK(cuStreamBeginCaptureToGraph(origin, graph.handle, nullptr, nullptr, 0,
                                 CU_STREAM_CAPTURE_MODE_RELAXED));
  fill_capture(p, origin, graph.in_body);
  end_capture(p, origin, graph.handle);
  ++root.edits;
  root.weight += 6;
}

}  // namespace

std::span<const Step> capture_steps() {
  static constexpr Step steps[] = {
      {capture_new_graph<CU_STREAM_CAPTURE_MODE_GLOBAL>, 1, Company::none},
      {capture_new_graph<CU_STREAM_CAPTURE_MODE_THREAD_LOCAL>, 2},
      {capture_new_graph<CU_STREAM_CAPTURE_MODE_RELAXED>, 1},
      {capture_into_graph, 2},
  };
  return steps;
}

}  // namespace stress
