#include "runtime/calls/graphs.hpp"

#include "runtime/attention.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/calls/contexts.hpp"
#include "runtime/calls/dead_handles.hpp"
#include "runtime/calls/lifetime.hpp"
#include "runtime/calls/nodes.hpp"
#include "runtime/capture/cleanup.hpp"
#include "runtime/capture/hierarchy.hpp"
#include "runtime/driver.hpp"
#include "runtime/gate/gate.hpp"
#include "runtime/registry/holdings.hpp"

namespace cuguard::handlers {
namespace {

// Creates empty graphs for as long as they land on quarantined addresses, and keeps them there.
void fill_quarantined_addresses() {
  CUgraph graph = nullptr;
  while (DRIVER(cuGraphCreate)(&graph, 0U) == CUDA_SUCCESS && set_graph_aside(graph)) {
  }
}

void inherit_holdings(Registry& registry, Record& copy, CUgraph source) {
  if (Record* original = registry.find_live(Kind::graph, source)) {
    copy_holdings(copy, *original);
  } else {
    copy.as<GraphState>().holdings_known = false;
  }
}

// Nothing but the leak check asks what an executable graph holds.
void note_holdings(CUgraphExec executable, CUgraph source) {
  if (!settings().leak_check) return;
  Registry registry(Kind::graph, source, executable);
  Record* record = registry.find_live(Kind::executable, executable);
  if (record != nullptr) inherit_holdings(registry, *record, source);
}

// An executable graph breaks with the context of any of its nodes, so that even its destroy
// crashes. This gives one such context, or null if none is certain. An empty node has none, and
// the driver names only a kernel's.
CUcontext context_of_nodes(CUgraph graph) {
  std::size_t count = 0;
  if (DRIVER(cuGraphGetNodes)(graph, nullptr, &count) != CUDA_SUCCESS || count == 0) return nullptr;
  std::vector<CUgraphNode> nodes(count);
  if (DRIVER(cuGraphGetNodes)(graph, nodes.data(), &count) != CUDA_SUCCESS) return nullptr;
  for (CUgraphNode node : nodes) {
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

}  // namespace

CUresult create_graph(Call& call, CUgraph* graph) {
  return create_handle(call, Kind::graph, reinterpret_cast<void**>(graph), nullptr, true,
                       [](Record& record) { record.as<GraphState>().untouched = true; });
}

CUresult clone_graph(Call& call, CUgraph* clone, CUgraph original) {
  // A clone holds references, so it cannot be a shell: it makes way for an empty graph.
  constexpr int most_attempts = 16;
  for (int attempt = 1;; ++attempt) {
    if (const CUresult result = call.forward(); result != CUDA_SUCCESS) return result;
    if (attempt == most_attempts || !protecting() || !is_quarantined(*clone)) break;
    if (DRIVER(cuGraphDestroy)(*clone) != CUDA_SUCCESS) break;
    fill_quarantined_addresses();
  }
  const CallSite& created = call.site();
  Registry registry(Kind::graph, *clone, original);
  Record& record = registry.add(Kind::graph, *clone, nullptr, created);
  inherit_holdings(registry, record, original);
  return CUDA_SUCCESS;
}

CUresult destroy_graph(Call& call, CUgraph graph) {
  if (attention::on(attention::capturing) || capture::has_any_child_failed()) {
    if (const auto result = capture::destroy_fragile_graph(call, graph)) return *result;
  }
  return destroy_handle(call, Kind::graph, graph, [](Record& record) {
    return record.as<GraphState>().untouched && record.owner == nullptr &&
           gate::running_callback == nullptr;
  });
}

CUresult instantiate(Call& call, CUgraphExec* executable, CUgraph graph) {
  if (const CUresult result = call.forward(); result != CUDA_SUCCESS) {
    auto* params = call.first<CUDA_GRAPH_INSTANTIATE_PARAMS*>(Role::instantiate_params);
    if (params != nullptr) revive_node(params->hErrNode_out);
    return result;
  }
  const CallSite& created = call.site();
  with_branch(context_of_nodes(graph), Kind::executable, *executable,
              [&](Registry& registry, Record* branch) {
                registry.add(Kind::executable, *executable, branch, created);
              });
  note_holdings(*executable, graph);
  return CUDA_SUCCESS;
}

CUresult update_executable(Call& call, CUgraphExec executable, CUgraph graph) {
  const CUresult result = call.forward();
  if (result != CUDA_SUCCESS && !call.entry.parameters.has(Role::nodes_out)) {
    if (const auto* info = call.argument<CUgraphExecUpdateResultInfo*>(2)) {
      revive_node(info->errorNode);
      revive_node(info->errorFromNode);
    }
  }
  if (result == CUDA_SUCCESS) note_holdings(executable, graph);
  return result;
}

CUresult destroy_executable(Call& call, CUgraphExec executable) {
  // A capture copies what it takes from an executable graph, so it can never need this one.
  return capture::clean_up(
      call, [] { return true; },
      [&] {
        return destroy_handle(call, Kind::executable, executable, [](Record&) { return false; });
      });
}

}  // namespace cuguard::handlers
