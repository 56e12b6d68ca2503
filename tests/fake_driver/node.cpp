// Adding nodes of every type and changing their parameters.
#include "api.hpp"
#include "graph.hpp"
#include "module.hpp"

namespace fake {
namespace {

// No kernel can set a condition here, so a handle carries its default value in its low half.
constexpr int condition_bits = 32;

// The graph that a child node is to own: the caller's own if it is moved, or else a clone.
Graph& graph_to_embed(const CUDA_CHILD_GRAPH_NODE_PARAMS& params, const Graph& parent) {
  Graph& given = graph_of(params.graph);
  require(&given != &parent);
  if (params.ownership != CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE) return clone_graph(given);
  require(!given.owned && !given.capture);
  return given;
}

void hand_out_arguments(Node& node, CUDA_KERNEL_NODE_PARAMS_v3& out) {
  KernelCall& call = node.action.call;
  node.arguments.clear();
  if (call.packed) {
    node.packed_size = call.arguments.size();
    node.arguments = {CU_LAUNCH_PARAM_BUFFER_POINTER, call.arguments.data(),
                      CU_LAUNCH_PARAM_BUFFER_SIZE, &node.packed_size, CU_LAUNCH_PARAM_END};
    out.extra = node.arguments.data();
  } else if (!call.parameters.empty()) {
    for (const Parameter& each : call.parameters) {
      node.arguments.push_back(&call.arguments[each.offset]);
    }
    out.kernelParams = node.arguments.data();
  }
}

}  // namespace

unsigned condition_value(CUgraphConditionalHandle handle) { return static_cast<unsigned>(handle); }

Action node_action(const CUgraphNodeParams& params) {
  switch (params.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      if (params.kernel.func) as_function(params.kernel.func);
      return kernel_action(params.kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return copy_action(params.memcpy.copyParams);
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return set_action(params.memset);
    case CU_GRAPH_NODE_TYPE_HOST:
      return host_action(params.host.fn, params.host.userData);
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      return event_action(params.type, params.eventRecord.event);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      return memory_operations_action(params.memOp.paramArray, params.memOp.count);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      return allocation_action(params.alloc);
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return free_action(params.free.dptr);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: {
      const auto& [handle, type, size, bodies, context] = params.conditional;
      require(handle != 0 && size > 0);
      require(type == CU_GRAPH_COND_TYPE_SWITCH || size <= (type == CU_GRAPH_COND_TYPE_IF ? 2 : 1));
      return {params};
    }
    case CU_GRAPH_NODE_TYPE_GRAPH:
    case CU_GRAPH_NODE_TYPE_EMPTY:
      return {params};
    default:
      fail(CUDA_ERROR_INVALID_VALUE);
  }
}

void api::cuGraphAddNode_v2(CUgraphNode* out, CUgraph handle, const CUgraphNode* nodes,
                            const CUgraphEdgeData* data, size_t count, CUgraphNodeParams* params) {
  Graph& graph = graph_of(handle);
  require(out && params);
  const Dependencies dependencies = dependencies_in(graph, nodes, data, count);
  const Action action = node_action(*params);
  Graph* child =
      params->type == CU_GRAPH_NODE_TYPE_GRAPH ? &graph_to_embed(params->graph, graph) : nullptr;
  Node& node = add_node(graph, dependencies, action);
  if (child) give_child(node, *child);
  if (params->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    while (node.children.size() < params->conditional.size) give_child(node, create_graph());
    params->conditional.phGraph_out = node.children.data();
  }
  if (params->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) params->alloc.dptr = action.params.alloc.dptr;
  *out = node.handle();
}

void api::cuGraphAddNode(CUgraphNode* out, CUgraph handle, const CUgraphNode* nodes, size_t count,
                         CUgraphNodeParams* params) {
  api::cuGraphAddNode_v2(out, handle, nodes, nullptr, count, params);
}

void api::cuGraphNodeSetParams(CUgraphNode handle, CUgraphNodeParams* params) {
  Node& node = node_of(handle);
  require(required(params).type == node.type());
  require(node.type() != CU_GRAPH_NODE_TYPE_CONDITIONAL &&
              node.type() != CU_GRAPH_NODE_TYPE_MEM_ALLOC &&
              node.type() != CU_GRAPH_NODE_TYPE_MEM_FREE,
          CUDA_ERROR_NOT_SUPPORTED);
  if (node.type() == CU_GRAPH_NODE_TYPE_GRAPH) {
    Graph& replacement = clone_graph(graph_of(params->graph.graph));
    if (params->graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE) {
      // Driver 580 leaves the graph and its references with the caller, and marks the parent as
      // moved.
      replacement.references.release_all();
      node.graph->owned = true;
    }
    destroy_graph(child_graph(node.children[0]));
    node.children.clear();
    give_child(node, replacement);
  }
  node.action = node_action(*params);
}

void api::cuGraphNodeGetParams(CUgraphNode handle, CUgraphNodeParams* out) {
  Node& node = node_of(handle);
  required(out) = node.action.params;
  if (node.type() == CU_GRAPH_NODE_TYPE_KERNEL) {
    hand_out_arguments(node, out->kernel);
  } else if (node.type() == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP) {
    out->memOp.paramArray = node.action.memory_operations.data();
    out->memOp.count = static_cast<unsigned>(node.action.memory_operations.size());
  } else if (node.type() == CU_GRAPH_NODE_TYPE_GRAPH) {
    out->graph.graph = node.children[0];
  } else if (node.type() == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    out->conditional.phGraph_out = node.children.data();
  }
}

void api::cuGraphNodeGetContainingGraph(CUgraphNode handle, CUgraph* out) {
  required(out) = node_of(handle).graph->handle();
}

void api::cuGraphNodeGetType(CUgraphNode handle, CUgraphNodeType* out) {
  required(out) = node_of(handle).type();
}

void api::cuGraphChildGraphNodeGetGraph(CUgraphNode handle, CUgraph* out) {
  const Node& node = node_of(handle);
  require(node.type() == CU_GRAPH_NODE_TYPE_GRAPH);
  required(out) = node.children[0];
}

void api::cuGraphConditionalHandleCreate(CUgraphConditionalHandle* out, CUgraph graph, CUcontext,
                                         unsigned value, unsigned flags) {
  graph_of(graph);
  require(flags <= CU_GRAPH_COND_ASSIGN_DEFAULT);
  required(out) = next_id() << condition_bits | (flags ? value : 0);
}

}  // namespace fake
