// Follows the calls that put operations into graphs, copy them, and change them.
#include "runtime/driver/own_calls.hpp"
#include "runtime/state/memory/graph_contents.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard {
namespace {

template <class Params>
OperationPtr operation_from(Call& call, const char* verb, Params params) {
  OperationBuilder builder(call, verb);
  builder.name(params);
  return builder.finish();
}

void put_in_graph(CUgraph graph, CUgraphNode node, OperationPtr operation) {
  const Registry registry(Kind::graph, graph);
  Record* record = registry.find_live(Kind::graph, graph);
  if (record != nullptr) set_operation(*record, node, std::move(operation));
}

CUgraph graph_with(CUgraphNode node) {
  const Registry registry(Kind::node, node);
  const Record* record = registry.find_live(Kind::node, node);
  const bool is_known = record != nullptr && record->owner != nullptr;
  return is_known ? static_cast<CUgraph>(record->owner->handle) : nullptr;
}

Operations operations_in(CUgraph graph) {
  const Registry registry(Kind::graph, graph);
  Record* record = registry.find_live(Kind::graph, graph);
  return record != nullptr ? operations_of(*record) : Operations();
}

// Captures.

struct CapturedNode {
  CUgraph graph = nullptr;
  CUgraphNode node = nullptr;
};

// The node that a capturing stream's next work would depend on, if there is just one.
CapturedNode last_captured(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  if (DRIVER(cuStreamGetCaptureInfo_v3)(stream, &status, nullptr, &graph, &nodes, &edges, &count) ==
      CUDA_ERROR_NOT_SUPPORTED) {
    DRIVER(cuStreamGetCaptureInfo_v2)(stream, &status, nullptr, &graph, &nodes, &count);
  }
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE || count != 1) return {};
  return {graph, *nodes};
}

// An event makes a node only with the flag that is the third argument of its record or wait.
bool may_add_node(const Call& call) {
  static_assert(int{CU_EVENT_RECORD_EXTERNAL} == int{CU_EVENT_WAIT_EXTERNAL});
  if (call.stream() == CU_STREAM_LEGACY) return false;
  if (!call.entry.parameters.has(Role::event)) return true;
  return call.entry.parameters.count == 3 && call.argument<unsigned>(2) == CU_EVENT_RECORD_EXTERNAL;
}

CUresult note_captured(Call& call) {
  if (!slow_path::is_on(slow_path::checking_memory) || !may_add_node(call)) return call.proceed();
  // A launch always adds a node, and an empty copy or set never does.
  const bool is_launch = call.entry.effect == Effect::launch;
  CUgraphNode earlier = is_launch ? nullptr : last_captured(call.stream()).node;
  if (const CUresult result = call.proceed(); result != CUDA_SUCCESS) return result;
  const auto [graph, node] = last_captured(call.stream());
  if (node == nullptr || node == earlier) return CUDA_SUCCESS;
  OperationBuilder builder(call, "captured");
  builder.name_arguments_of_call();
  put_in_graph(graph, node, builder.finish());
  return CUDA_SUCCESS;
}

// Copies of graphs.

// Only a graph with a record can have operations, and the host may never ask for this one.
void sight_child(Call& call, CUgraph parent, CUgraphNode node, CUgraph child) {
  const CallSite& seen = call.site();
  Registry registry;
  if (Record* owner = registry.find_live(Kind::graph, parent)) {
    registry.sight(Kind::graph, child, registry.sight(Kind::node, node, *owner, seen), seen);
  }
}

// The driver lists a copy's nodes in the order of the original's.
void copy_operations(Call& call, const Operations& operations, CUgraph original, CUgraph copy) {
  const auto originals = driver::nodes_of(original);
  const auto copies = driver::nodes_of(copy);
  if (!originals || !copies || originals->size() != copies->size()) return;
  for (std::size_t index = 0; index < copies->size(); ++index) {
    CUgraphNode node = (*copies)[index];
    if (const auto found = operations.find((*originals)[index]); found != operations.end()) {
      put_in_graph(copy, node, found->second);
    } else if (CUgraph child = child_of(node)) {
      sight_child(call, copy, node, child);
      copy_operations(call, operations, child_of((*originals)[index]), child);
    }
  }
}

void note_copy(Call& call, CUgraph original, CUgraph copy) {
  if (copy == original) return;  // a child that was moved
  const Operations operations = operations_in(original);
  if (!operations.empty()) copy_operations(call, operations, original, copy);
}

void note_clone(Call& call, CUgraph* clone, CUgraph original) { note_copy(call, original, *clone); }

void note_child_added(Call& call, CUgraphNode* node, CUgraph, const CUgraphNode*, std::size_t,
                      CUgraph child) {
  note_copy(call, child, child_of(*node));
}

// Nodes.

template <class Params>
void note_added(Call& call, CUgraphNode* node, CUgraph graph, const CUgraphNode*, std::size_t,
                Params params) {
  put_in_graph(graph, *node, operation_from(call, "added", params));
}

template <class Params>
void note_set(Call& call, CUgraphNode node, Params params) {
  put_in_graph(graph_with(node), node, operation_from(call, "set", params));
}

void note_any_node(Call& call, const char* verb, CUgraphNode node) {
  const auto* params = call.first<const CUgraphNodeParams*>(Role::node_params);
  if (params->type == CU_GRAPH_NODE_TYPE_GRAPH) {
    return note_copy(call, params->graph.graph, child_of(node));
  }
  put_in_graph(graph_with(node), node, operation_from(call, verb, params));
}

void note_any_added(Call& call, CUgraphNode* node) { note_any_node(call, "added", *node); }
void note_any_set(Call& call, CUgraphNode node) { note_any_node(call, "set", node); }

// Code on the GPU may change such a node's arguments, unseen.
void note_attribute(Call&, CUgraphNode node, CUkernelNodeAttrID attribute) {
  if (attribute == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE) {
    put_in_graph(graph_with(node), node, nullptr);
  }
}

CUresult note_node_destroyed(Call& call, CUgraphNode node) {
  CUgraph graph = graph_with(node);
  const CUresult result = call.proceed();
  if (result == CUDA_SUCCESS) put_in_graph(graph, node, nullptr);
  return result;
}

// Executable graphs.

void note_instantiated(Call&, CUgraphExec* executable, CUgraph graph) {
  const Registry registry(Kind::graph, graph, *executable);
  Record* instance = registry.find_live(Kind::executable, *executable);
  Record* source = registry.find_live(Kind::graph, graph);
  if (instance != nullptr && source != nullptr) instantiate_contents(*instance, *source);
}

// Needs Locked<Memory>.
void replace(ExecutableContents& contents, CUgraphNode node, OperationPtr operation) {
  contents.checked_at = 0;
  if (operation != nullptr) {
    contents.operations[node] = std::move(operation);
  } else {
    contents.operations.erase(node);
  }
}

// Both lists are in pairing order. If they do not pair, the host has changed a graph since it was
// used, and nothing is known any more. Needs Locked<Memory>.
void replace_paired(ExecutableContents& contents, const std::vector<CUgraphNode>& replaced,
                    const std::vector<CUgraphNode>& replacing, Operations operations) {
  contents.checked_at = 0;
  if (replaced.size() != replacing.size()) return contents.operations.clear();
  for (std::size_t index = 0; index < replaced.size(); ++index) {
    replace(contents, replaced[index], operations[replacing[index]]);
  }
}

// Needs Locked<Memory>, and the source's order.
void key_by_source(ExecutableContents& contents) {
  if (contents.key_order.empty()) return;
  replace_paired(contents, contents.source_order, std::exchange(contents.key_order, {}),
                 std::exchange(contents.operations, {}));
}

// For a call that names one of the source's nodes. `disables` says that the source's order may be
// needed later, when the source has gone.
std::shared_ptr<ExecutableContents> contents_by_node(CUgraphExec executable,
                                                     bool disables = false) {
  std::shared_ptr<ExecutableContents> contents = contents_of(executable);
  if (contents == nullptr) return nullptr;
  CUgraph unordered = nullptr;
  if (const Locked<Memory> memory;
      contents->source_order.empty() && (disables || !contents->key_order.empty())) {
    unordered = contents->source;
  }
  std::vector<CUgraphNode> order =
      unordered != nullptr ? pairing_order(unordered) : std::vector<CUgraphNode>();
  const Locked<Memory> memory;
  if (unordered != nullptr) contents->source_order = std::move(order);
  key_by_source(*contents);
  return contents;
}

void note_update(Call&, CUgraphExec executable, CUgraph graph) {
  const std::shared_ptr<ExecutableContents> contents = contents_of(executable);
  if (contents == nullptr) return;
  bool needs_pairing = false;
  if (const Locked<Memory> memory; contents->source != graph) {
    needs_pairing = contents->source != nullptr || !contents->disabled.empty();
  }
  Operations operations = operations_in(graph);
  std::vector<CUgraphNode> order =
      needs_pairing ? pairing_order(graph) : std::vector<CUgraphNode>();
  const Locked<Memory> memory;
  contents->checked_at = 0;
  contents->operations.swap(operations);
  contents->key_order = std::move(order);
  // A node stays disabled through an update.
  if (!contents->disabled.empty()) key_by_source(*contents);
  if (contents->source == nullptr) contents->drop_repeats();
}

void note_child_updated(Call&, CUgraphExec executable, CUgraphNode node, CUgraph graph) {
  const std::shared_ptr<ExecutableContents> contents = contents_by_node(executable);
  if (contents == nullptr) return;
  const std::vector<CUgraphNode> replaced = pairing_order(child_of(node));
  const std::vector<CUgraphNode> replacing = pairing_order(graph);
  Operations operations = operations_in(graph);
  const Locked<Memory> memory;
  replace_paired(*contents, replaced, replacing, std::move(operations));
}

template <class Params>
void note_node_updated(Call& call, CUgraphExec executable, CUgraphNode node, Params params) {
  const std::shared_ptr<ExecutableContents> contents = contents_by_node(executable);
  if (contents == nullptr) return;
  OperationPtr operation = operation_from(call, "set", params);
  const Locked<Memory> memory;
  replace(*contents, node, std::move(operation));
}

void note_any_node_updated(Call& call, CUgraphExec executable, CUgraphNode node,
                           CUgraphNodeParams* params) {
  params->type == CU_GRAPH_NODE_TYPE_GRAPH
      ? note_child_updated(call, executable, node, params->graph.graph)
      : note_node_updated<const CUgraphNodeParams*>(call, executable, node, params);
}

void note_enabled(Call&, CUgraphExec executable, CUgraphNode node, unsigned is_enabled) {
  const std::shared_ptr<ExecutableContents> contents =
      contents_by_node(executable, is_enabled == 0);
  if (contents == nullptr) return;
  const Locked<Memory> memory;
  const bool has_changed = is_enabled == 0 ? contents->disabled.insert(node).second
                                           : contents->disabled.erase(node) != 0;
  if (has_changed) contents->checked_at = 0;
}

template <class Params, auto add, auto set, auto update>
void track_nodes(const Steps& steps) {
  steps.after<note_added<Params>, add>();
  steps.after<note_set<Params>, set>();
  steps.after<note_node_updated<Params>, update>();
}

}  // namespace

void track_graph_contents(const Steps& all_steps) {
  all_steps.when(slow_path::capturing)
      .around<note_captured>(with_effect<Effect::launch, Effect::transfer, Effect::enqueue,
                                         Effect::record_event, Effect::wait_event>);
  const Steps steps = all_steps.when(slow_path::checking_memory);
  track_nodes<const CUDA_KERNEL_NODE_PARAMS_v1*, cuGraphAddKernelNode, cuGraphKernelNodeSetParams,
              cuGraphExecKernelNodeSetParams>(steps);
  track_nodes<const CUDA_KERNEL_NODE_PARAMS_v2*, cuGraphAddKernelNode_v2,
              cuGraphKernelNodeSetParams_v2, cuGraphExecKernelNodeSetParams_v2>(steps);
  track_nodes<const CUDA_MEMCPY3D*, cuGraphAddMemcpyNode, cuGraphMemcpyNodeSetParams,
              cuGraphExecMemcpyNodeSetParams>(steps);
  track_nodes<const CUDA_MEMSET_NODE_PARAMS*, cuGraphAddMemsetNode, cuGraphMemsetNodeSetParams,
              cuGraphExecMemsetNodeSetParams>(steps);
  track_nodes<const CUDA_BATCH_MEM_OP_NODE_PARAMS*, cuGraphAddBatchMemOpNode,
              cuGraphBatchMemOpNodeSetParams, cuGraphExecBatchMemOpNodeSetParams>(steps);
  track_nodes<CUevent, cuGraphAddEventRecordNode, cuGraphEventRecordNodeSetEvent,
              cuGraphExecEventRecordNodeSetEvent>(steps);
  track_nodes<CUevent, cuGraphAddEventWaitNode, cuGraphEventWaitNodeSetEvent,
              cuGraphExecEventWaitNodeSetEvent>(steps);
  steps.after<note_any_added, cuGraphAddNode, cuGraphAddNode_v2, cuGraphAddNode_v3>();
  steps.after<note_any_set, cuGraphNodeSetParams, cuGraphNodeSetParams_v2>();
  steps.after<note_any_node_updated, cuGraphExecNodeSetParams>();
  steps.after<note_attribute, cuGraphKernelNodeSetAttribute>();
  steps.around<note_node_destroyed, cuGraphDestroyNode>();
  steps.after<note_clone, cuGraphClone>();
  steps.after<note_child_added, cuGraphAddChildGraphNode>();
  steps.after<note_child_updated, cuGraphExecChildGraphNodeSetParams>();
  steps.after<note_instantiated, cuGraphInstantiate, cuGraphInstantiate_v2,
              cuGraphInstantiateWithFlags, cuGraphInstantiateWithParams>();
  steps.after<note_update, cuGraphExecUpdate, cuGraphExecUpdate_v2>();
  steps.after<note_enabled, cuGraphNodeSetEnabled>();
}

}  // namespace cuguard
