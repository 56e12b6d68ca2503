// Graphs and executable graphs. A root graph belongs to nobody and outlives contexts.
#include "runtime/checks/handles/lifetime.hpp"

#include "runtime/checks/handles/handles.hpp"
#include "runtime/state/contexts.hpp"
#include "runtime/state/registry/registry.hpp"
#include "runtime/state/registry/user_object_refs.hpp"

namespace cuguard::handles {
namespace {

bool is_quarantined(CUgraph graph) {
  return Registry(Kind::graph, graph).find_quarantined(Kind::graph, graph) != nullptr;
}

// Keeps an empty graph as the placeholder at its address or, if that needs none, destroys it.
bool keep_as_placeholder(CUgraph graph) {
  if (Registry registry(Kind::graph, graph);
      Record* older = registry.find_quarantined(Kind::graph, graph)) {
    older->state = PlaceholderState{};
    return true;
  }
  DRIVER(cuGraphDestroy)(graph);
  return false;
}

void inherit_user_object_refs(Registry& registry, Record& copy, CUgraph source) {
  if (Record* original = registry.find_live(Kind::graph, source)) {
    copy_user_object_refs(copy, *original);
  } else {
    copy.as<GraphState>().refs_known = false;
  }
}

// Nothing but the leak check asks what an executable graph holds.
void note_user_object_refs(CUgraphExec executable, CUgraph source) {
  if (!settings().leak_check) return;
  Registry registry(Kind::graph, source, executable);
  Record* record = registry.find_live(Kind::executable, executable);
  if (record != nullptr) inherit_user_object_refs(registry, *record, source);
}

// An executable graph breaks with the context of any of its nodes, so that even its destroy
// crashes. This gives one such context, or null if none is certain. An empty node has none, and
// the driver names only a kernel's.
CUcontext context_of_nodes(CUgraph graph) {
  for (CUgraphNode node : driver::nodes_of(graph).value_or(std::vector<CUgraphNode>())) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    DRIVER(cuGraphNodeGetType)(node, &type);
    CUcontext context = nullptr;
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
      CUDA_KERNEL_NODE_PARAMS kernel{};
      DRIVER(cuGraphKernelNodeGetParams_v2)(node, &kernel);
      context = kernel.ctx;
    } else if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
      CUgraph child = nullptr;
      DRIVER(cuGraphChildGraphNodeGetGraph)(node, &child);
      context = context_of_nodes(child);
    } else if (type <= CU_GRAPH_NODE_TYPE_HOST || type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) {
      if (has_one_context()) context = driver::current_context();
    }
    if (context != nullptr) return context;
  }
  return nullptr;
}

CUresult create_graph(Call& call, CUgraph* graph) {
  return create_handle(call, Kind::graph, reinterpret_cast<void**>(graph), nullptr, true,
                       [](Record& record) { record.as<GraphState>().untouched = true; });
}

CUresult clone_graph(Call& call, CUgraph* clone, CUgraph original) {
  // A clone holds references, so it cannot be a placeholder: it makes way for an empty graph.
  constexpr int most_attempts = 16;
  for (int attempt = 1;; ++attempt) {
    if (const CUresult result = call.proceed(); result != CUDA_SUCCESS) return result;
    if (attempt == most_attempts || !is_quarantined(*clone)) break;
    if (DRIVER(cuGraphDestroy)(*clone) != CUDA_SUCCESS) break;
    for (CUgraph empty = nullptr; DRIVER(cuGraphCreate)(&empty, 0U) == CUDA_SUCCESS;) {
      if (!keep_as_placeholder(empty)) break;
    }
  }
  const CallSite& created = call.site();
  Registry registry(Kind::graph, *clone, original);
  Record& record = registry.add(Kind::graph, *clone, created);
  inherit_user_object_refs(registry, record, original);
  return CUDA_SUCCESS;
}

// A capture whose graph has a quarantined address is ended at once, to leave a placeholder there.
CUresult begin_capture(Call& call) {
  CUstream stream = call.stream();
  for (;;) {
    if (const CUresult result = call.proceed(); result != CUDA_SUCCESS) return result;
    CUgraph graph = call.begun_graph = driver::captured_graph(stream);
    if (graph == nullptr) break;
    const CallSite& began = call.site();
    if (Registry registry(Kind::graph, graph);
        registry.find_quarantined(Kind::graph, graph) == nullptr) {
      registry.add(Kind::graph, graph, began);
      return CUDA_SUCCESS;
    }
    if (CUgraph empty = nullptr; DRIVER(cuStreamEndCapture)(stream, &empty) == CUDA_SUCCESS) {
      keep_as_placeholder(empty);
    } else if (driver::capture_status(stream) != CU_STREAM_CAPTURE_STATUS_NONE) {
      Registry(Kind::graph, graph).add(Kind::graph, graph, began);
      return CUDA_SUCCESS;
    }
  }
  distrust_freed_addresses();
  return CUDA_SUCCESS;
}

// A recapture releases the graph's user objects and shows its nodes to a callback, unseen.
void forget_recaptured(Call&, CUstream, CUstreamCaptureMode, CUgraph graph) {
  distrust_freed_addresses();
  Registry registry(Kind::graph, graph);
  if (Record* record = registry.find_live(Kind::graph, graph)) registry.forget(*record);
}

CUresult destroy_graph(Call& call, CUgraph graph) {
  return destroy_handle(call, Kind::graph, graph, [](Record& record) {
    return record.as<GraphState>().untouched && record.owner == nullptr && !in_callback();
  });
}

CUresult instantiate(Call& call, CUgraphExec* executable, CUgraph graph) {
  if (const CUresult result = call.proceed(); result != CUDA_SUCCESS) {
    auto* params = call.first<CUDA_GRAPH_INSTANTIATE_PARAMS*>(Role::instantiate_params);
    if (params != nullptr) revive(Kind::node, params->hErrNode_out);
    return result;
  }
  const CallSite& created = call.site();
  CUcontext context = context_of_nodes(graph);
  if (!is_known_context(context)) context = nullptr;
  Registry(Kind::executable, *executable).add(Kind::executable, *executable, created, context);
  note_user_object_refs(*executable, graph);
  return CUDA_SUCCESS;
}

CUresult update_executable(Call& call, CUgraphExec executable, CUgraph graph) {
  const CUresult result = call.proceed();
  if (result != CUDA_SUCCESS && !call.entry.parameters.has(Role::nodes_out)) {
    if (const auto* info = call.argument<CUgraphExecUpdateResultInfo*>(2)) {
      revive(Kind::node, info->errorNode);
      revive(Kind::node, info->errorFromNode);
    }
  }
  if (result == CUDA_SUCCESS) note_user_object_refs(executable, graph);
  return result;
}

CUresult destroy_executable(Call& call, CUgraphExec executable) {
  return destroy_handle(call, Kind::executable, executable);
}

}  // namespace

void attend_to_graphs(const Steps& steps) {
  steps.around<create_graph, cuGraphCreate>();
  steps.around<clone_graph, cuGraphClone>();
  steps.around<begin_capture, cuStreamBeginCapture, cuStreamBeginCapture_v2>();
  steps.after<forget_recaptured, cuStreamBeginRecaptureToGraph>();
  steps.around<destroy_graph, cuGraphDestroy>();
  steps.around<instantiate, cuGraphInstantiate, cuGraphInstantiate_v2, cuGraphInstantiateWithFlags,
               cuGraphInstantiateWithParams>();
  steps.around<update_executable, cuGraphExecUpdate, cuGraphExecUpdate_v2>();
  steps.around<destroy_executable, cuGraphExecDestroy>();
}

}  // namespace cuguard::handles
