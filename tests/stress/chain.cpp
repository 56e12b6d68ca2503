#include "tests/stress/chain.hpp"

#include <algorithm>
#include <optional>

namespace stress {
namespace {

// A work's parameters, in the forms that the calls for nodes take.
struct NodeParameters {
  NodeParameters(Program& program, Work& work, CUstream stream) : p(program), any{work.type} {
    if (work.type == CU_GRAPH_NODE_TYPE_KERNEL) {
      kernel = &adding.emplace(*work.source, work.target->word, work.passing).node;
      any.kernel = {kernel->func,  1,           1, 1, 1, 1, 1, 0, kernel->kernelParams,
                    kernel->extra, kernel->kern};
    } else if (work.type == CU_GRAPH_NODE_TYPE_MEMCPY) {
      copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
              .srcDevice = work.source->word,
              .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
              .dstDevice = work.target->word,
              .WidthInBytes = sizeof work.value,
              .Height = 1,
              .Depth = 1};
      any.memcpy = {.copyCtx = p.context, .copyParams = copy};
    } else if (work.type == CU_GRAPH_NODE_TYPE_MEMSET) {
      set = {work.target->word, 0, work.value, sizeof work.value, 1, 1};
      any.memset = {set.dst, 0, set.value, set.elementSize, 1, 1, p.context};
    } else if (work.type == CU_GRAPH_NODE_TYPE_GRAPH) {
      any.graph.graph = child = build_graph(p, work.inner, stream);
    } else {
      any.eventRecord.event = event = work.target->event;  // A wait has the same layout.
    }
  }

  void finish() {
    if (child) OK(cuGraphDestroy(child));
  }

  Program& p;
  CUgraphNodeParams any;
  std::optional<AddOne> adding;
  const CUDA_KERNEL_NODE_PARAMS* kernel = nullptr;
  CUDA_MEMCPY3D copy{};
  CUDA_MEMSET_NODE_PARAMS set{};
  CUgraph child{};
  CUevent event{};
};

void capture_work(Program& p, Work& work, CUstream stream) {
  const Resource& target = *work.target;
  if (work.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    AddOne(*work.source, target.word, work.passing).launch(p, stream);
  } else if (work.type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    OK(cuMemcpyAsync(target.word, work.source->word, sizeof work.value, stream));
  } else if (work.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    OK(cuMemsetD32Async(target.word, work.value, 1, stream));
  } else if (work.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) {
    OK(cuEventRecordWithFlags(target.event, stream, CU_EVENT_RECORD_EXTERNAL));
  } else {
    OK(cuStreamWaitEvent(stream, target.event, CU_EVENT_WAIT_EXTERNAL));
  }
  CUstreamCaptureStatus status;
  const CUgraphNode* latest;
  std::size_t count;
  OK(cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &latest, nullptr, &count));
  work.node = *latest;
}

void add_work(Program& p, CUgraph graph, std::span<CUgraphNode> after, Work& work,
              CUstream stream) {
  NodeParameters with(p, work, stream);
  CUgraphNode* node = &work.node;
  if (p.one_in(3)) {
    OK(cuGraphAddNode(node, graph, after.data(), nullptr, after.size(), &with.any));
  } else if (work.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    OK(cuGraphAddKernelNode(node, graph, after.data(), after.size(), with.kernel));
  } else if (work.type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    OK(cuGraphAddMemcpyNode(node, graph, after.data(), after.size(), &with.copy, p.context));
  } else if (work.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    OK(cuGraphAddMemsetNode(node, graph, after.data(), after.size(), &with.set, p.context));
  } else if (work.type == CU_GRAPH_NODE_TYPE_GRAPH) {
    OK(cuGraphAddChildGraphNode(node, graph, after.data(), after.size(), with.child));
  } else if (work.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) {
    OK(cuGraphAddEventRecordNode(node, graph, after.data(), after.size(), with.event));
  } else {
    OK(cuGraphAddEventWaitNode(node, graph, after.data(), after.size(), with.event));
  }
  with.finish();
}

void fill_graph(Program& p, CUgraph graph, Chain& chain, CUstream stream) {
  std::span<CUgraphNode> after;
  for (Work& work : chain) {
    if (work.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
      CUgraphNodeParams parameters{work.type};
      parameters.conditional = {0, CU_GRAPH_COND_TYPE_IF, 1, nullptr, p.context};
      OK(cuGraphConditionalHandleCreate(&parameters.conditional.handle, graph, p.context, 1,
                                        CU_GRAPH_COND_ASSIGN_DEFAULT));
      OK(cuGraphAddNode(&work.node, graph, after.data(), nullptr, after.size(), &parameters));
      fill_graph(p, parameters.conditional.phGraph_out[0], work.inner, stream);
    } else if (work.captured) {
      CUgraph same;
      OK(cuStreamBeginCaptureToGraph(stream, graph, after.data(), nullptr, after.size(),
                                     CU_STREAM_CAPTURE_MODE_RELAXED));
      capture_work(p, work, stream);
      OK(cuStreamEndCapture(stream, &same));
    } else {
      add_work(p, graph, after, work, stream);
    }
    after = {&work.node, 1};
  }
}

}  // namespace

CUgraph build_graph(Program& p, Chain& chain, CUstream stream) {
  CUgraph graph;
  if (std::ranges::all_of(chain, &Work::captured)) {
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (Work& work : chain) capture_work(p, work, stream);
    OK(cuStreamEndCapture(stream, &graph));
  } else {
    OK(cuGraphCreate(&graph, 0));
    fill_graph(p, graph, chain, stream);
  }
  return graph;
}

void set_in_graph(Program& p, Work& work, CUstream stream) {
  NodeParameters with(p, work, stream);
  if (work.type == CU_GRAPH_NODE_TYPE_GRAPH || p.one_in(3)) {
    OK(cuGraphNodeSetParams(work.node, &with.any));
  } else if (work.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    OK(cuGraphKernelNodeSetParams(work.node, with.kernel));
  } else if (work.type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    OK(cuGraphMemcpyNodeSetParams(work.node, &with.copy));
  } else if (work.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    OK(cuGraphMemsetNodeSetParams(work.node, &with.set));
  } else if (work.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) {
    OK(cuGraphEventRecordNodeSetEvent(work.node, with.event));
  } else {
    OK(cuGraphEventWaitNodeSetEvent(work.node, with.event));
  }
  with.finish();
}

void set_in_exec(Program& p, CUgraphExec exec, Work& work, CUstream stream) {
  NodeParameters with(p, work, stream);
  if (p.one_in(3)) {
    OK(cuGraphExecNodeSetParams(exec, work.node, &with.any));
  } else if (work.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    OK(cuGraphExecKernelNodeSetParams(exec, work.node, with.kernel));
  } else if (work.type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    OK(cuGraphExecMemcpyNodeSetParams(exec, work.node, &with.copy, p.context));
  } else if (work.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    OK(cuGraphExecMemsetNodeSetParams(exec, work.node, &with.set, p.context));
  } else if (work.type == CU_GRAPH_NODE_TYPE_GRAPH) {
    OK(cuGraphExecChildGraphNodeSetParams(exec, work.node, with.child));
  } else if (work.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) {
    OK(cuGraphExecEventRecordNodeSetEvent(exec, work.node, with.event));
  } else {
    OK(cuGraphExecEventWaitNodeSetEvent(exec, work.node, with.event));
  }
  with.finish();
}

std::vector<Resource*> resources_of(const Work& work) {
  std::vector<Resource*> named{work.target, work.source};
  std::erase(named, nullptr);
  for (const Work& inner : work.inner) {
    std::ranges::copy(resources_of(inner), std::back_inserter(named));
  }
  return named;
}

void run_model(const Chain& chain) {
  for (const Work& work : chain) {
    if (!work.enabled) continue;
    if (work.type == CU_GRAPH_NODE_TYPE_KERNEL) ++work.target->value;
    if (work.type == CU_GRAPH_NODE_TYPE_MEMCPY) work.target->value = work.source->value;
    if (work.type == CU_GRAPH_NODE_TYPE_MEMSET) work.target->value = work.value;
    run_model(work.inner);
  }
}

}  // namespace stress
