// An executable graph is a copy of its graph's actions in one order that obeys the edges.
#include <algorithm>
#include <unordered_map>

#include "api.hpp"
#include "graph.hpp"
#include "memory.hpp"
#include "pool.hpp"
#include "stream.hpp"

namespace fake {

struct PlannedNode;

struct Plan {
  std::vector<PlannedNode> nodes;
  std::shared_ptr<References> references;  // shared with the launches still running
};

struct PlannedNode {
  std::uint64_t node_id;
  std::size_t dependency_count;
  Action action;
  std::vector<Plan> children;
  bool enabled = true;
};

struct Exec {
  std::unordered_set<Context*> contexts;  // it is lost with any of them
  cuuint64_t flags = 0;
  Plan plan;
  Point last_launch;
  Lifeline lifeline;
};

namespace {

auto& exec_pool = *new Pool<Exec, CUgraphExec>;

Exec& exec_of(CUgraphExec handle) {
  if (exec_pool.life(handle) == Life::lost_with_context) crash();
  return required(exec_pool.find(handle));
}

Plan plan_of(const Graph& graph) {
  auto references = std::make_shared<References>();
  references->copy_from(graph.references);
  std::vector<const Node*> order;
  for (const Node* node : graph.nodes) {
    if (node->dependencies.nodes.empty()) order.push_back(node);
  }
  std::unordered_map<const Node*, std::size_t> dependencies_met;
  std::vector<PlannedNode> plan;
  plan.reserve(graph.nodes.size());
  while (plan.size() < order.size()) {
    const Node& node = *order[plan.size()];
    plan.push_back({node.id, node.dependencies.nodes.size(), node.action});
    for (CUgraph child : node.children) {
      plan.back().children.push_back(plan_of(child_graph(child)));
    }
    for (CUgraphNode handle : node.dependents.nodes) {
      const Node& later = node_of(handle);
      if (++dependencies_met[&later] == later.dependencies.nodes.size()) order.push_back(&later);
    }
  }
  require(plan.size() == graph.nodes.size());  // The rest lie on a cycle.
  return {std::move(plan), std::move(references)};
}

template <class Visit>
void for_each_references(const Plan& plan, Visit visit) {
  visit(plan.references);
  for (const PlannedNode& planned : plan.nodes) {
    for (const Plan& child : planned.children) for_each_references(child, visit);
  }
}

CUgraphExecUpdateResult compare(const Plan& old_plan, const Plan& fresh_plan) {
  const auto& old = old_plan.nodes;
  const auto& fresh = fresh_plan.nodes;
  if (old.size() != fresh.size()) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  for (std::size_t at = 0; at < old.size(); ++at) {
    if (old[at].action.params.type != fresh[at].action.params.type) {
      return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
    }
    if (old[at].action.has_destroyed_event()) return CU_GRAPH_EXEC_UPDATE_ERROR;
    if (old[at].dependency_count != fresh[at].dependency_count ||
        old[at].children.size() != fresh[at].children.size()) {
      return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    }
    for (std::size_t child = 0; child < old[at].children.size(); ++child) {
      const auto result = compare(old[at].children[child], fresh[at].children[child]);
      if (result != CU_GRAPH_EXEC_UPDATE_SUCCESS) return result;
    }
  }
  return CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

// The plan goes on knowing the nodes of the graph that it was instantiated from.
void take_actions(Plan& plan, const Plan& fresh) {
  plan.references = fresh.references;
  for (std::size_t at = 0; at < plan.nodes.size(); ++at) {
    PlannedNode& planned = plan.nodes[at];
    planned.action = fresh.nodes[at].action;
    for (std::size_t child = 0; child < planned.children.size(); ++child) {
      take_actions(planned.children[child], fresh.nodes[at].children[child]);
    }
  }
}

PlannedNode* find_planned(Plan& plan, std::uint64_t node_id) {
  for (PlannedNode& planned : plan.nodes) {
    if (planned.node_id == node_id) return &planned;
    for (Plan& child : planned.children) {
      if (PlannedNode* found = find_planned(child, node_id)) return found;
    }
  }
  return nullptr;
}

PlannedNode& planned_node(CUgraphExec exec, CUgraphNode node) {
  Plan& plan = exec_of(exec).plan;
  return required(find_planned(plan, node_of(node).id));
}

// Which child runs. One past the end means none, and a loop's body runs at most once.
std::size_t chosen_child(const CUgraphNodeParams& params) {
  if (params.type != CU_GRAPH_NODE_TYPE_CONDITIONAL) return 0;
  const unsigned value = condition_value(params.conditional.handle);
  if (params.conditional.type == CU_GRAPH_COND_TYPE_SWITCH) return value;
  return value != 0 ? 0 : 1;
}

bool any_action(const Plan& plan, bool (*test)(const Action&)) {
  return std::ranges::any_of(plan.nodes, [&](const PlannedNode& planned) {
    return test(planned.action) || std::ranges::any_of(planned.children, [&](const Plan& child) {
             return any_action(child, test);
           });
  });
}

bool sets_freed_memory(const Action& action) {
  return action.params.type == CU_GRAPH_NODE_TYPE_MEMSET &&
         !allocation_holding(action.params.memset.dst);
}

void run_plan(Queue& queue, const Plan& plan) {
  for (const PlannedNode& planned : plan.nodes) {
    if (!planned.enabled) continue;
    if (!planned.action.to_launch.are_met()) {
      if (planned.action.params.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) hang();
      crash();
    }
    perform(queue, planned.action);
    const std::size_t child = chosen_child(planned.action.params);
    if (child < planned.children.size()) run_plan(queue, planned.children[child]);
  }
}

// Only a kernel node knows its context here. Other work is taken for the current context's.
void gather_contexts(const Plan& plan, std::unordered_set<Context*>& contexts) {
  for (const PlannedNode& planned : plan.nodes) {
    const CUgraphNodeParams& params = planned.action.params;
    for (const Plan& child : planned.children) gather_contexts(child, contexts);
    if (params.type == CU_GRAPH_NODE_TYPE_EMPTY || !planned.children.empty()) continue;
    const bool is_kernel = params.type == CU_GRAPH_NODE_TYPE_KERNEL;
    contexts.insert(&context_of(is_kernel ? params.kernel.ctx : nullptr).whole());
  }
}

void destroy_exec(Exec& exec, Life life) {
  if (life == Life::lost_with_context) {
    for_each_references(exec.plan, [](const auto& references) { references->forget(); });
  }
  for (Context* context : exec.contexts) context->execs.erase(&exec);
  exec_pool.destroy(exec, life);
}

}  // namespace

void destroy_execs_of(Context& context) {
  while (!context.execs.empty()) destroy_exec(**context.execs.begin(), Life::lost_with_context);
}

void api::cuGraphInstantiateWithFlags(CUgraphExec* out, CUgraph handle, unsigned long long flags) {
  current_context();
  Graph& graph = graph_of(handle);
  require(out != nullptr);
  forbid_as_unsafe();
  require(!graph.capture, CUDA_ERROR_ILLEGAL_STATE);
  require(!graph.is_body && (graph.instance.expired() || is_clonable(graph)),
          CUDA_ERROR_NOT_SUPPORTED);
  // The real driver accepts a conditional node in a graph that has been cloned, and refuses here.
  require(!graph.was_cloned ||
              std::ranges::count(graph.nodes, CU_GRAPH_NODE_TYPE_CONDITIONAL, &Node::type) == 0,
          CUDA_ERROR_NOT_SUPPORTED);
  Plan plan = plan_of(graph);
  std::unordered_set<Context*> contexts;
  gather_contexts(plan, contexts);
  if (any_action(plan, [](const Action& it) { return !it.to_instantiate.are_met(); })) crash();
  require(!any_action(plan, sets_freed_memory));
  Exec& exec = exec_pool.create();
  exec.contexts = std::move(contexts);
  exec.flags = flags;
  exec.plan = std::move(plan);
  graph.instance = exec.lifeline.token;
  for (Context* context : exec.contexts) context->execs.insert(&exec);
  *out = exec_pool.handle(exec);
}

void api::cuGraphInstantiate_v2(CUgraphExec* out, CUgraph graph, CUgraphNode*, char*, size_t) {
  api::cuGraphInstantiateWithFlags(out, graph, 0);
}

void api::cuGraphInstantiateWithParams(CUgraphExec* out, CUgraph graph,
                                       CUDA_GRAPH_INSTANTIATE_PARAMS* params) {
  required(params).hErrNode_out = nullptr;
  params->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  if (params->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) stream_of(params->hUploadStream);
  api::cuGraphInstantiateWithFlags(
      out, graph, params->flags & ~static_cast<cuuint64_t>(CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD));
  params->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

void api::cuGraphExecDestroy(CUgraphExec handle) {
  Exec& exec = exec_of(handle);
  forbid_as_unsafe();
  destroy_exec(exec, Life::freed);
}

void api::cuGraphExecGetFlags(CUgraphExec handle, cuuint64_t* out) {
  required(out) = exec_of(handle).flags;
}

void api::cuGraphUpload(CUgraphExec handle, CUstream stream) {
  exec_of(handle);
  uncaptured_queue(stream);
}

void api::cuGraphLaunch(CUgraphExec handle, CUstream stream) {
  Exec& exec = exec_of(handle);
  Queue& queue = uncaptured_queue(stream);
  wait_in_queue(queue, exec.last_launch);
  count_as_device_work(queue);
  run_plan(queue, exec.plan);
  for_each_references(exec.plan, [&](const auto& references) {
    references->launched_on = queue.context.device;
    queue.submit([held_until_now = references] { return true; });
  });
  exec.last_launch = end_of(queue);
  block_if_asked(queue);
}

void api::cuGraphExecUpdate_v2(CUgraphExec handle, CUgraph graph,
                               CUgraphExecUpdateResultInfo* info) {
  Exec& exec = exec_of(handle);
  required(info) = {CU_GRAPH_EXEC_UPDATE_ERROR};
  const Plan fresh = plan_of(graph_of(graph));
  require(!any_action(fresh, [](const Action& it) { return it.has_unloaded_code(); }),
          CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  info->result = compare(exec.plan, fresh);
  require(info->result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  take_actions(exec.plan, fresh);
}

void api::cuGraphExecUpdate(CUgraphExec handle, CUgraph graph, CUgraphNode* error_node,
                            CUgraphExecUpdateResult* result) {
  CUgraphExecUpdateResultInfo info{CU_GRAPH_EXEC_UPDATE_ERROR};
  try {
    api::cuGraphExecUpdate_v2(handle, graph, &info);
  } catch (const Failure& failure) {
    this_thread().call->status = failure.code;
  }
  put_if_asked(error_node, info.errorNode);
  put_if_asked(result, info.result);
}

void api::cuGraphExecNodeSetParams(CUgraphExec handle, CUgraphNode node,
                                   CUgraphNodeParams* params) {
  PlannedNode& planned = planned_node(handle, node);
  require(required(params).type == planned.action.params.type &&
          !planned.action.has_destroyed_event());
  if (params->type == CU_GRAPH_NODE_TYPE_GRAPH) {
    const Plan fresh = plan_of(graph_of(params->graph.graph));
    require(compare(planned.children[0], fresh) == CU_GRAPH_EXEC_UPDATE_SUCCESS);
    take_actions(planned.children[0], fresh);
  }
  planned.action = node_action(*params);
}

void api::cuGraphNodeSetEnabled(CUgraphExec handle, CUgraphNode node, unsigned enabled) {
  PlannedNode& planned = planned_node(handle, node);
  planned.enabled = enabled != 0;
  require(!planned.action.has_unloaded_code(), CUDA_ERROR_UNKNOWN);
}

void api::cuGraphNodeGetEnabled(CUgraphExec handle, CUgraphNode node, unsigned* out) {
  required(out) = planned_node(handle, node).enabled;
}

}  // namespace fake
