// Nodes and the graphs that they own. A node or child graph gets a record when the driver first
// hands it to the host, so capturing and cloning cost nothing for each node.
#include "runtime/checks/handles/lifetime.hpp"

#include "runtime/state/captures.hpp"
#include "runtime/state/registry/placeholders.hpp"
#include "runtime/state/registry/user_object_refs.hpp"

namespace cuguard::handles {
namespace {

void forget_if_dead(Registry& registry, Kind kind, const void* handle) {
  Record* record = registry.find(kind, handle);
  if (record != nullptr && record->life != Life::live) registry.forget(*record);
}

// Records a handle under `owner`; with no owner known, only makes sure that it passes through.
Record* sight(Registry& registry, Kind kind, void* handle, Ref owner, const CallSite& seen) {
  if (handle == nullptr) return nullptr;
  if (Record* known_owner = owner.alive()) return &registry.sight(kind, handle, *known_owner, seen);
  forget_if_dead(registry, kind, handle);
  return nullptr;
}

Ref ref_to_live(Registry& registry, Kind kind, const void* handle) {
  Record* record = registry.find_live(kind, handle);
  return record != nullptr ? record->ref() : Ref{};
}

// The graph whose nodes the call hands out.
Ref graph_of(const Call& call, CapturesAndRecords& locked) {
  if (auto* graph = call.first<CUgraph>(Role::graph)) {
    return ref_to_live(locked.registry, Kind::graph, graph);
  }
  if (auto* node = call.first<CUgraphNode>(Role::node)) {
    const Record* record = locked.registry.find_live(Kind::node, node);
    return record != nullptr && record->owner != nullptr ? record->owner->ref() : Ref{};
  }
  const Capture* capture = locked.captures->member(key_of(call.stream())).first;
  return capture != nullptr ? capture->graph : Ref{};
}

void sight_nodes(Call& call, std::span<const CUgraphNode> nodes) {
  const CallSite& seen = call.site();
  CapturesAndRecords locked;
  const Ref graph = graph_of(call, locked);
  for (CUgraphNode node : nodes) sight(locked.registry, Kind::node, node, graph, seen);
}

// Runs `work(registry, the node's Ref, now)` with every record locked.
template <class Work>
void with_node(Call& call, CUgraph graph, CUgraphNode node, Work work) {
  const CallSite& seen = call.site();
  Registry registry;
  if (graph != nullptr) {
    sight(registry, Kind::node, node, ref_to_live(registry, Kind::graph, graph), seen);
  }
  work(registry, ref_to_live(registry, Kind::node, node), seen);
}

void note_added_node(Call& call, CUgraphNode* added, CUgraph graph) {
  if (added == nullptr) return;
  CUgraphNode node = *added;
  const CallSite& seen = call.site();
  Registry registry(Kind::graph, graph, node);
  const Ref owner = ref_to_live(registry, Kind::graph, graph);
  if (Record* record = owner.alive()) {
    record->as<GraphState>().untouched = false;
    record->as<GraphState>().has_added_nodes = true;
  }
  sight(registry, Kind::node, node, owner, seen);
}

// The node has taken `source` itself, or a copy of it.
void adopt_child(Call& call, CUgraph graph, CUgraphNode node, CUgraph source, bool moved) {
  CUgraph child = nullptr;
  DRIVER(cuGraphChildGraphNodeGetGraph)(node, &child);
  with_node(call, graph, node, [&](Registry& registry, Ref owner, const CallSite& seen) {
    const Ref original = ref_to_live(registry, Kind::graph, source);
    if (moved && child == source && original.alive() && owner.alive()) {
      return registry.change_owner(*original.alive(), *owner.alive());
    }
    Record* record = child != source ? sight(registry, Kind::graph, child, owner, seen) : nullptr;
    if (original.alive() == nullptr) return;
    if (record != nullptr) copy_user_object_refs(*record, *original.alive());
    // The graph was moved, but the node shows another handle. CUDA does not say whether the
    // original is still valid, so it is no longer tracked.
    if (moved) registry.forget(*original.alive());
  });
}

void sight_bodies(Call& call, CUgraph graph, CUgraphNode node,
                  const CUDA_CONDITIONAL_NODE_PARAMS& params, bool are_new) {
  if (params.phGraph_out == nullptr) return;
  with_node(call, graph, node, [&](Registry& registry, Ref owner, const CallSite& seen) {
    for (CUgraph body : std::span(params.phGraph_out, params.size)) {
      Record* record = sight(registry, Kind::graph, body, owner, seen);
      if (record != nullptr && are_new) record->as<GraphState>().refs_known = true;
    }
  });
}

void note_child(Call& call, CUgraphNode node, CUgraph* child) {
  with_node(call, nullptr, node, [&](Registry& registry, Ref owner, const CallSite& seen) {
    sight(registry, Kind::graph, *child, owner, seen);
  });
}

bool is_moved(const CUgraphNodeParams& params) {
  return params.graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE;
}

bool adds_node(const EntryPoint& entry) {
  return entry.parameters.roles[0] == Role::nodes_out && entry.parameters.roles[1] == Role::graph;
}

bool lists_nodes(const EntryPoint& entry) {
  const Parameters& parameters = entry.parameters;
  return parameters.has(Role::sizes) &&
         (parameters.has(Role::nodes_out) || parameters.has(Role::node_array_out));
}

// The length goes in as the room in the host's arrays, and comes out as the number of nodes.
CUresult note_listed_nodes(Call& call) {
  const Parameters& parameters = call.entry.parameters;
  const auto* length = call.first<std::size_t*>(Role::sizes);
  if (length == nullptr) return call.proceed();
  const std::size_t room = parameters.has(Role::nodes_out) ? *length : SIZE_MAX;
  if (const CUresult result = call.proceed(); result != CUDA_SUCCESS) return result;
  for (std::size_t index = 0; index < parameters.count; ++index) {
    if (!receives_nodes(parameters.roles[index])) continue;
    auto* nodes = call.argument<CUgraphNode*>(index);
    if (nodes != nullptr && parameters.roles[index] == Role::node_array_out) {
      // The driver writes nothing for a stream that is not capturing.
      if (*call.argument<CUstreamCaptureStatus*>(1) != CU_STREAM_CAPTURE_STATUS_ACTIVE) continue;
      nodes = *call.argument<CUgraphNode**>(index);
    }
    if (nodes != nullptr && *length != 0) sight_nodes(call, {nodes, std::min(room, *length)});
  }
  return CUDA_SUCCESS;
}

void note_node_in_clone(Call& call, CUgraphNode* node) { sight_nodes(call, {node, 1}); }

CUresult note_blamed_node(Call& call) {
  const CUresult result = call.proceed();
  auto* blamed = call.first<CUgraphNode*>(Role::nodes_out);
  if (result != CUDA_SUCCESS && blamed != nullptr) revive(Kind::node, *blamed);
  return result;
}

void note_graphs_of_new_node(Call& call, CUgraphNode* node, CUgraph graph) {
  const auto* params = call.first<CUgraphNodeParams*>(Role::node_params);
  if (params->type == CU_GRAPH_NODE_TYPE_GRAPH) {
    adopt_child(call, graph, *node, params->graph.graph, is_moved(*params));
  } else if (params->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    sight_bodies(call, graph, *node, params->conditional, true);
  }
}

void note_copied_child(Call& call, CUgraphNode* node, CUgraph graph, const CUgraphNode*,
                       std::size_t, CUgraph child) {
  adopt_child(call, graph, *node, child, false);
}

CUresult replace_child(Call& call, CUgraphNode node, CUgraphNodeParams* params) {
  if (params == nullptr || params->type != CU_GRAPH_NODE_TYPE_GRAPH) return call.proceed();
  Ref retiring;
  with_node(call, nullptr, node, [&](Registry& registry, Ref owner, const CallSite&) {
    Record* child = owner.alive() != nullptr ? owner.alive()->first_owned : nullptr;
    if (child == nullptr) return;
    if (child->handle == params->graph.graph) return registry.forget(*child);
    retiring = registry.begin_retirement(*child, death_by(call, "when its node was given another"));
  });
  const CUresult result = call.proceed();
  settle_retirement(retiring, result == CUDA_SUCCESS);
  if (result == CUDA_SUCCESS) {
    adopt_child(call, nullptr, node, params->graph.graph, is_moved(*params));
  }
  return result;
}

void note_graphs_in_params(Call& call, CUgraphNode node, CUgraphNodeParams* params) {
  if (params->type == CU_GRAPH_NODE_TYPE_GRAPH) {
    note_child(call, node, &params->graph.graph);
  } else if (params->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    sight_bodies(call, nullptr, node, params->conditional, false);
  }
}

void note_containing_graph(Call&, CUgraphNode, CUgraph* graph) { revive(Kind::graph, *graph); }

CUresult destroy_node(Call& call, CUgraphNode node) {
  return destroy_handle(call, Kind::node, node);
}

}  // namespace

void revive(Kind kind, const void* handle) {
  Registry registry(kind, handle);
  forget_if_dead(registry, kind, handle);
}

void attend_to_nodes(const Steps& steps) {
  steps.after<note_added_node>(adds_node);
  steps.around<note_listed_nodes>(lists_nodes);
  steps.after<note_node_in_clone, cuGraphNodeFindInClone>();
  steps.around<note_blamed_node, cuGraphInstantiate, cuGraphInstantiate_v2, cuGraphExecUpdate>();
  steps.after<note_graphs_of_new_node, cuGraphAddNode, cuGraphAddNode_v2, cuGraphAddNode_v3>();
  steps.after<note_copied_child, cuGraphAddChildGraphNode>();
  steps.around<replace_child, cuGraphNodeSetParams, cuGraphNodeSetParams_v2>();
  steps.after<note_graphs_in_params, cuGraphNodeGetParams>();
  steps.after<note_child, cuGraphChildGraphNodeGetGraph>();
  steps.after<note_containing_graph, cuGraphNodeGetContainingGraph>();
  steps.around<destroy_node, cuGraphDestroyNode>();
}

}  // namespace cuguard::handles
