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

void survey(CUgraph graph, bool ends_parent, std::vector<EventNode>& found, bool& copies) {
  for (CUgraphNode node : driver::nodes_of(graph).value_or(std::vector<CUgraphNode>())) {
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

std::span<EventNode> event_nodes_of(DeviceModel& model, CUgraphExec executable) {
  const auto found = model.event_nodes.find(executable);
  return found != model.event_nodes.end() ? found->second : std::span<EventNode>();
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
  std::vector<EventNode> found;
  bool copies = false;
  survey(call.first<CUgraph>(Role::graph), true, found, copies);
  const Locked<DeviceModel> model;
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

void forget_executable(Call&, CUgraphExec executable) {
  const Locked<DeviceModel> model;
  model->event_nodes.erase(executable);
  model->copying_graphs.erase(executable);
}

}  // namespace

void track_graph_events(const Steps& steps) {
  steps.after<note_new_event, cuGraphExecEventRecordNodeSetEvent, cuGraphExecEventWaitNodeSetEvent,
              cuGraphExecNodeSetParams>();
  steps.after<note_contents, cuGraphInstantiate, cuGraphInstantiate_v2, cuGraphInstantiateWithFlags,
              cuGraphInstantiateWithParams, cuGraphExecUpdate, cuGraphExecUpdate_v2>();
  steps.before<forget_executable, cuGraphExecDestroy>();
}

void wait_for_graph_events(DeviceModel& model, Timeline& timeline, CUgraphExec executable) {
  for (const EventNode& each : event_nodes_of(model, executable)) {
    if (!each.records) model.timelines.follow(timeline, model.clock_of(each.event));
  }
  for (const EventNode& each : event_nodes_of(model, executable)) {
    if (each.records) model.events[each.event] = model.timelines.end_of(timeline);
  }
}

[[gnu::noinline]] void record_graph_events(DeviceModel& model, Timeline& timeline,
                                           CUgraphExec executable) {
  for (const EventNode& each : event_nodes_of(model, executable)) {
    if (each.ends_graph) model.events[each.event] = model.timelines.end_of(timeline);
  }
}

}  // namespace cuguard
