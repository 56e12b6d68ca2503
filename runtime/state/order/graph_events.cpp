#include "runtime/state/order/graph_events.hpp"

#include "runtime/driver/own_calls.hpp"

namespace cuguard {
namespace {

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

void survey(CUgraph graph, bool ends_parent, GraphContents& found) {
  for (CUgraphNode node : driver::nodes_of(graph).value_or(std::vector<CUgraphNode>())) {
    CUgraphNodeType type{};
    CUevent event = nullptr;
    CUgraph child = nullptr;
    DRIVER(cuGraphNodeGetType)(node, &type);
    found.copies |= type == CU_GRAPH_NODE_TYPE_MEMCPY;
    found.waits_blindly |=
        type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP || type == CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT;
    if (type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) {
      DRIVER(cuGraphEventRecordNodeGetEvent)(node, &event);
      found.event_nodes.push_back({node, event, true, ends_parent && is_last_work(node)});
    } else if (type == CU_GRAPH_NODE_TYPE_WAIT_EVENT) {
      DRIVER(cuGraphEventWaitNodeGetEvent)(node, &event);
      found.event_nodes.push_back({node, event, false, false});
    } else if (type == CU_GRAPH_NODE_TYPE_GRAPH &&
               DRIVER(cuGraphChildGraphNodeGetGraph)(node, &child) == CUDA_SUCCESS) {
      survey(child, ends_parent && is_last_work(node), found);
    }
  }
}

std::span<EventNode> event_nodes_of(DeviceModel& model, CUgraphExec executable) {
  const auto found = model.graphs.find(executable);
  return found != model.graphs.end() ? found->second.event_nodes : std::span<EventNode>();
}

void note_new_event(Call& call, CUgraphExec executable, CUgraphNode node) {
  call.for_each_handle([&](Kind kind, void* event) {
    if (kind != Kind::event) return;
    const Locked<DeviceModel> model;
    for (EventNode& each : event_nodes_of(*model, executable)) {
      if (each.node == node) each.event = static_cast<CUevent>(event);
    }
  });
}

// After an instantiation or an update.
void note_contents(Call& call) {
  auto* executable = call.first<CUgraphExec>(Role::executable);
  GraphContents found;
  survey(call.first<CUgraph>(Role::graph), true, found);
  const Locked<DeviceModel> model;
  // After an update the host still names the nodes of the first graph, which has the same shape.
  const std::span<EventNode> earlier = event_nodes_of(*model, executable);
  for (std::size_t index = 0; index < std::min(earlier.size(), found.event_nodes.size()); ++index) {
    found.event_nodes[index].node = earlier[index].node;
  }
  if (executable == nullptr) executable = *call.first<CUgraphExec*>(Role::executable_out);
  model->graphs[executable] = std::move(found);
}

void forget_executable(Call&, CUgraphExec executable) {
  Locked<DeviceModel>()->graphs.erase(executable);
}

}  // namespace

void track_graph_events(const Steps& steps) {
  steps.after<note_new_event, cuGraphExecEventRecordNodeSetEvent, cuGraphExecEventWaitNodeSetEvent,
              cuGraphExecNodeSetParams>();
  steps.after<note_contents, cuGraphInstantiate, cuGraphInstantiate_v2, cuGraphInstantiateWithFlags,
              cuGraphInstantiateWithParams, cuGraphExecUpdate, cuGraphExecUpdate_v2>();
  steps.before<forget_executable, cuGraphExecDestroy>();
}

bool has_copy_node(CUgraphExec executable) {
  const Locked<DeviceModel> model;
  const auto found = model->graphs.find(executable);
  return found != model->graphs.end() && found->second.copies;
}

Point begin_graph_launch(DeviceModel& model, Timeline& timeline, CUgraphExec executable) {
  const auto found = model.graphs.find(executable);
  if (found == model.graphs.end()) return {};
  const GraphContents& contents = found->second;
  if (contents.waits_blindly) model.timelines.add_blind_wait(timeline);
  if (contents.event_nodes.empty()) return {};
  for (const EventNode& each : contents.event_nodes) {
    if (!each.records) model.wait_for(timeline, each.event);
  }
  const Point first{timeline.id, model.timelines.add_operation(timeline)};
  for (const EventNode& each : contents.event_nodes) {
    if (each.records) model.events[each.event] = model.timelines.end_of(timeline);
  }
  return first;
}

void end_graph_launch(DeviceModel& model, Timeline& timeline, CUgraphExec executable) {
  for (const EventNode& each : event_nodes_of(model, executable)) {
    if (each.ends_graph) model.events[each.event] = model.timelines.end_of(timeline);
  }
}

}  // namespace cuguard
