#include "runtime/calls/nodes.hpp"

#include "runtime/calls/callbacks.hpp"
#include "runtime/calls/lifetime.hpp"
#include "runtime/capture/hierarchy.hpp"
#include "runtime/driver.hpp"
#include "runtime/gate/gate.hpp"
#include "runtime/registry/holdings.hpp"
#include "runtime/tracker.hpp"

namespace cuguard {
namespace {

void revive(Registry& registry, Kind kind, const void* handle) {
  Record* record = registry.find(kind, handle);
  if (record != nullptr && record->life != Life::live) registry.forget(*record);
}

void revive(Kind kind, const void* handle) {
  Registry registry(kind, handle);
  revive(registry, kind, handle);
}

// Records a handle under `owner`; with no owner known, only makes sure that it passes through.
Record* sight(Registry& registry, Kind kind, void* handle, Ref owner, const CallSite& seen) {
  if (handle == nullptr) return nullptr;
  if (Record* known_owner = owner.alive()) return &registry.sight(kind, handle, *known_owner, seen);
  revive(registry, kind, handle);
  return nullptr;
}

Ref ref_to_live(Registry& registry, Kind kind, const void* handle) {
  Record* record = registry.find_live(kind, handle);
  return record != nullptr ? record->ref() : Ref{};
}

// The graph whose nodes the call hands out.
Ref graph_of(const Call& call, Tracker& tracker) {
  if (auto* graph = call.first<CUgraph>(Role::graph)) {
    return ref_to_live(tracker.registry, Kind::graph, graph);
  }
  if (auto* node = call.first<CUgraphNode>(Role::node)) {
    const Record* record = tracker.registry.find_live(Kind::node, node);
    return record != nullptr && record->owner != nullptr ? record->owner->ref() : Ref{};
  }
  const Capture* capture = tracker.captures->member(key_of(call.stream())).first;
  return capture != nullptr ? capture->graph : Ref{};
}

void sight_nodes(Call& call, std::span<const CUgraphNode> nodes) {
  const CallSite& seen = call.site();
  Tracker tracker;
  const Ref graph = graph_of(call, tracker);
  for (CUgraphNode node : nodes) sight(tracker.registry, Kind::node, node, graph, seen);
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

[[gnu::noinline]] void note_added_node(Call& call, CUgraph graph, CUgraphNode node) {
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
    if (record != nullptr) copy_holdings(*record, *original.alive());
    // What became of a moved graph that the node does not show is not documented.
    if (moved) registry.forget(*original.alive());
  });
}

void sight_bodies(Call& call, CUgraph graph, CUgraphNode node,
                  const CUDA_CONDITIONAL_NODE_PARAMS& params, bool are_new) {
  if (params.phGraph_out == nullptr) return;
  with_node(call, graph, node, [&](Registry& registry, Ref owner, const CallSite& seen) {
    for (CUgraph body : std::span(params.phGraph_out, params.size)) {
      Record* record = sight(registry, Kind::graph, body, owner, seen);
      if (record != nullptr && are_new) record->as<GraphState>().holdings_known = true;
    }
  });
}

void sight_child(Call& call, CUgraphNode node, CUgraph child) {
  with_node(call, nullptr, node, [&](Registry& registry, Ref owner, const CallSite& seen) {
    sight(registry, Kind::graph, child, owner, seen);
  });
}

bool is_moved(const CUgraphNodeParams& params) {
  return params.graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE;
}

}  // namespace

void revive_node(CUgraphNode node) { revive(Kind::node, node); }

CUresult track_nodes_handed_out(Call& call, absl::FunctionRef<CUresult()> proceed) {
  const Parameters& parameters = call.entry.parameters;
  // A list of nodes comes with its length as the last parameter; any other output is one node.
  const std::size_t last = parameters.count - 1;
  const bool is_list = parameters.roles[last] == Role::words;
  const std::size_t* length = is_list ? call.argument<std::size_t*>(last) : nullptr;
  const bool has_room = length != nullptr && parameters.has(Role::nodes_out);
  const std::size_t room = has_room ? *length : SIZE_MAX;

  const CUresult result = proceed();
  // Only a node that is being added comes first; in third place it is the one blamed for an error.
  if (parameters.roles[0] == Role::nodes_out && parameters.roles[1] == Role::graph) {
    if (result == CUDA_SUCCESS && call.argument<CUgraphNode*>(0) != nullptr) {
      note_added_node(call, call.argument<CUgraph>(1), *call.argument<CUgraphNode*>(0));
    }
    return result;
  }
  if (!is_list && parameters.roles[0] != Role::nodes_out) {
    auto* blamed = call.first<CUgraphNode*>(Role::nodes_out);
    if (result != CUDA_SUCCESS && blamed != nullptr) revive_node(*blamed);
    return result;
  }
  if (result != CUDA_SUCCESS || (is_list && length == nullptr)) return result;

  const std::size_t count = is_list ? std::min(room, *length) : 1;
  for (std::size_t index = 0; index < parameters.count && count != 0; ++index) {
    if (!receives_nodes(parameters.roles[index])) continue;
    auto* nodes = call.argument<CUgraphNode*>(index);
    if (nodes != nullptr && parameters.roles[index] == Role::node_array_out) {
      // The driver writes nothing for a stream that is not capturing.
      if (*call.argument<CUstreamCaptureStatus*>(1) != CU_STREAM_CAPTURE_STATUS_ACTIVE) continue;
      nodes = *call.argument<CUgraphNode**>(index);
    }
    if (nodes != nullptr) sight_nodes(call, {nodes, count});
  }
  return result;
}

namespace handlers {

CUresult add_node(Call& call, CUgraphNode* node, CUgraph graph) {
  const auto* params = call.first<CUgraphNodeParams*>(Role::node_params);
  const CUresult result = pass_host_node(call);
  if (result != CUDA_SUCCESS) return result;
  if (params->type == CU_GRAPH_NODE_TYPE_GRAPH) {
    adopt_child(call, graph, *node, params->graph.graph, is_moved(*params));
  } else if (params->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    sight_bodies(call, graph, *node, params->conditional, true);
  }
  return result;
}

CUresult add_child_node(Call& call, CUgraphNode* node, CUgraph graph) {
  const CUresult result = call.forward();
  if (result == CUDA_SUCCESS) adopt_child(call, graph, *node, call.argument<CUgraph>(4), false);
  return result;
}

CUresult set_node_params(Call& call, CUgraphNode node, CUgraphNodeParams* params) {
  if (params == nullptr || params->type != CU_GRAPH_NODE_TYPE_GRAPH) return pass_host_node(call);
  if (const auto refusal = capture::refuse_to_free_captured_child(call, node)) return *refusal;
  Ref retiring;
  with_node(call, nullptr, node, [&](Registry& registry, Ref owner, const CallSite&) {
    Record* child = owner.alive() != nullptr ? owner.alive()->first_owned : nullptr;
    if (child == nullptr) return;
    if (child->handle == params->graph.graph) return registry.forget(*child);
    retiring = registry.begin_retirement(*child, call.death("when its node was given another"));
  });
  const CUresult result = call.forward();
  settle_retirement(retiring, result == CUDA_SUCCESS);
  if (result == CUDA_SUCCESS) {
    adopt_child(call, nullptr, node, params->graph.graph, is_moved(*params));
  }
  return result;
}

CUresult get_node_params(Call& call, CUgraphNode node, CUgraphNodeParams* params) {
  const CUresult result = call.forward();
  if (result != CUDA_SUCCESS) return result;
  if (params->type == CU_GRAPH_NODE_TYPE_HOST) {
    params->host.fn = gate::unguard_host_function(params->host.fn);
  } else if (params->type == CU_GRAPH_NODE_TYPE_GRAPH) {
    sight_child(call, node, params->graph.graph);
  } else if (params->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    sight_bodies(call, nullptr, node, params->conditional, false);
  }
  return result;
}

CUresult get_child_graph(Call& call, CUgraphNode node, CUgraph* child) {
  const CUresult result = call.forward();
  if (result == CUDA_SUCCESS) sight_child(call, node, *child);
  return result;
}

CUresult get_containing_graph(Call& call, CUgraphNode, CUgraph* graph) {
  const CUresult result = call.forward();
  if (result == CUDA_SUCCESS) revive(Kind::graph, *graph);
  return result;
}

CUresult destroy_node(Call& call, CUgraphNode node) {
  if (const auto refusal = capture::refuse_to_free_captured_child(call, node)) return *refusal;
  return destroy_handle(call, Kind::node, node, [](Record&) { return false; });
}

}  // namespace handlers
}  // namespace cuguard
