#include "runtime/managed/graph_events.hpp"

#include "runtime/driver.hpp"
#include "runtime/managed/model.hpp"

namespace cuguard::managed {
namespace {

std::vector<CUgraphNode> nodes_of(CUgraph graph) {
  std::size_t count = 0;
  DRIVER(cuGraphGetNodes)(graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count > 0 && DRIVER(cuGraphGetNodes)(graph, nodes.data(), &count) != CUDA_SUCCESS) return {};
  return nodes;
}

// Whether only more event records follow the node.
bool is_last_work(CUgraphNode node) {
  std::size_t count = 0;
  DRIVER(cuGraphNodeGetDependentNodes_v2)(node, nullptr, nullptr, &count);
  if (count != 1) return count == 0;
  CUgraphEdgeData edge{};
  CUgraphNodeType type{};
  return DRIVER(cuGraphNodeGetDependentNodes_v2)(node, &node, &edge, &count) == CUDA_SUCCESS &&
         DRIVER(cuGraphNodeGetType)(node, &type) == CUDA_SUCCESS &&
         type == CU_GRAPH_NODE_TYPE_EVENT_RECORD && is_last_work(node);
}

void survey(CUgraph graph, bool ends_parent, std::vector<EventNode>& found, bool& copies) {
  for (CUgraphNode node : nodes_of(graph)) {
    CUgraphNodeType type{};
    CUevent event = nullptr;
    CUgraph child = nullptr;
    DRIVER(cuGraphNodeGetType)(node, &type);
    copies |= type == CU_GRAPH_NODE_TYPE_MEMCPY;
    if (type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) {
      DRIVER(cuGraphEventRecordNodeGetEvent)(node, &event);
      found.push_back({node, event, true, ends_parent && is_last_work(node)});
    } else if (type == CU_GRAPH_NODE_TYPE_WAIT_EVENT) {
      DRIVER(cuGraphEventWaitNodeGetEvent)(node, &event);
      found.push_back({node, event, false, false});
    } else if (type == CU_GRAPH_NODE_TYPE_GRAPH &&
               DRIVER(cuGraphChildGraphNodeGetGraph)(node, &child) == CUDA_SUCCESS) {
      survey(child, ends_parent && is_last_work(node), found, copies);
    }
  }
}

std::span<EventNode> event_nodes_of(Model& model, CUgraphExec executable) {
  const auto found = model.event_nodes.find(executable);
  return found != model.event_nodes.end() ? found->second : std::span<EventNode>();
}

}  // namespace

void note_change_to_executable(const Call& call) {
  auto* executable = call.first<CUgraphExec>(Role::executable);
  if (auto* node = call.first<CUgraphNode>(Role::node)) {
    return call.for_each_handle([&](Kind kind, void* event) {
      if (kind != Kind::event) return;
      const Locked<Model> model;
      for (EventNode& each : event_nodes_of(*model, executable)) {
        if (each.node == node) each.event = static_cast<CUevent>(event);
      }
    });
  }
  auto* graph = call.first<CUgraph>(Role::graph);
  if (graph == nullptr) return;
  std::vector<EventNode> found;
  bool copies = false;
  survey(graph, true, found, copies);
  const Locked<Model> model;
  // After an update the host still names the nodes of the first graph, which has the same shape.
  const std::span<EventNode> earlier = event_nodes_of(*model, executable);
  for (std::size_t index = 0; index < std::min(earlier.size(), found.size()); ++index) {
    found[index].node = earlier[index].node;
  }
  if (executable == nullptr) executable = *call.first<CUgraphExec*>(Role::executable_out);
  model->event_nodes.erase(executable);
  if (copies) model->copying_graphs.insert(executable);
  if (!found.empty()) model->event_nodes.emplace(executable, std::move(found));
}

[[gnu::noinline]] void wait_for_graph_events(Model& model, Timeline& timeline,
                                             CUgraphExec executable) {
  for (const EventNode& each : event_nodes_of(model, executable)) {
    if (!each.records) model.timelines.follow(timeline, model.clock_of(each.event));
  }
  for (const EventNode& each : event_nodes_of(model, executable)) {
    if (each.records) model.events[each.event] = model.timelines.end_of(timeline);
  }
}

[[gnu::noinline]] void record_graph_events(Model& model, Timeline& timeline,
                                           CUgraphExec executable) {
  for (const EventNode& each : event_nodes_of(model, executable)) {
    if (each.ends_graph) model.events[each.event] = model.timelines.end_of(timeline);
  }
}

}  // namespace cuguard::managed
