// Graphs, their nodes, and the graphs inside those.
#include "tests/stress/program.hpp"

namespace stress {
namespace {

constexpr int heaviest_copy = 30;

CUgraph graph_of_one_node(Program& p) {
  CUgraph graph;
  CUgraphNode node;
  OK(cuGraphCreate(&graph, 0));
  OK(cuGraphAddEmptyNode(&node, graph, nullptr, 0));
  return graph;
}

void find_child(Program& p, Node& node) {
  node.inner = std::make_unique<Graph>();
  CUgraph again;
  OK(cuGraphChildGraphNodeGetGraph(node.handle, &node.inner->handle));
  OK(cuGraphChildGraphNodeGetGraph(node.handle, &again));
  require(again == node.inner->handle, "a child's handle stays");
}

void add_plain_node(Program& p, Place place) {
  Graph& graph = place.graph;
  CUgraphNode after = graph.nodes.empty() ? nullptr : p.pick(graph.nodes).handle;
  const std::size_t count = after && p.one_in(2) ? 1 : 0;
  const CUDA_KERNEL_NODE_PARAMS kernel = kernel_parameters(p);
  const CUDA_MEMSET_NODE_PARAMS set{p.memory, 0, 3, 4, 8, 1};
  const CUDA_HOST_NODE_PARAMS host{count_host_call, &p};
  Node node{};
  switch (p.below(graph.in_body ? 3 : 4)) {
    case 0:
      OK(cuGraphAddEmptyNode(&node.handle, graph.handle, &after, count));
      break;
    case 1:
      OK(cuGraphAddKernelNode(&node.handle, graph.handle, &after, count, &kernel));
      break;
    case 2:
      OK(cuGraphAddMemsetNode(&node.handle, graph.handle, &after, count, &set, p.context));
      break;
    default:
      OK(cuGraphAddHostNode(&node.handle, graph.handle, &after, count, &host));
  }
  OK(cuGraphNodeGetType(node.handle, &node.type));
  p.note(node.type);
  if (after && count == 0) {
    OK(cuGraphAddDependencies(graph.handle, &after, &node.handle, nullptr, 1));
    if (p.one_in(2)) OK(cuGraphRemoveDependencies(graph.handle, &after, &node.handle, nullptr, 1));
  }
  graph.nodes.push_back(std::move(node));
  ++place.root.edits;
  ++place.root.weight;
}

void embed_copy(Program& p) {
  auto [root, graph] = some_place(p);
  Root& source = some_root(p);
  if (graph.in_body || &source == &root || source.conditional || source.weight > heaviest_copy) {
    return;
  }
  Node node{nullptr, CU_GRAPH_NODE_TYPE_GRAPH};
  OK(cuGraphAddChildGraphNode(&node.handle, graph.handle, nullptr, 0, source.handle));
  find_child(p, node);
  graph.nodes.push_back(std::move(node));
  ++root.edits;
  root.weight += source.weight;
  source.copied = true;
}

void move_into_parent(Program& p) {
  if (p.roots.size() < 2) return;
  Root child = p.take(p.roots);
  if (child.conditional || child.instantiated) return p.roots.push_back(std::move(child));
  Root& parent = some_root(p);
  // Driver 580 has crashed on instantiating a graph with both a moved child and a conditional node.
  if (parent.conditional) return p.roots.push_back(std::move(child));
  parent.copied = true;
  CUgraphNodeParams parameters{CU_GRAPH_NODE_TYPE_GRAPH};
  parameters.graph = {child.handle, CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE};
  Node node{nullptr, CU_GRAPH_NODE_TYPE_GRAPH};
  OK(cuGraphAddNode(&node.handle, parent.handle, nullptr, nullptr, 0, &parameters));
  ++parent.edits;
  parent.weight += child.weight;
  node.inner = std::make_unique<Graph>(std::move(child));
  parent.nodes.push_back(std::move(node));
}

void add_conditional(Program& p) {
  Root& root = some_root(p);
  if (root.copied) return;  // the driver would take the node, and then refuse to instantiate
  CUgraphConditionalHandle condition;
  const unsigned taken = p.below(2);
  OK(cuGraphConditionalHandleCreate(&condition, root.handle, p.context, taken,
                                    CU_GRAPH_COND_ASSIGN_DEFAULT));
  CUgraphNodeParams parameters{CU_GRAPH_NODE_TYPE_CONDITIONAL};
  parameters.conditional = {condition, CU_GRAPH_COND_TYPE_IF, 1, nullptr, p.context};
  Node node{nullptr, CU_GRAPH_NODE_TYPE_CONDITIONAL, std::make_unique<Graph>()};
  OK(cuGraphAddNode(&node.handle, root.handle, nullptr, nullptr, 0, &parameters));
  node.inner->handle = parameters.conditional.phGraph_out[0];
  node.inner->in_body = true;
  add_plain_node(p, {root, *node.inner});
  root.nodes.push_back(std::move(node));
  root.conditional = true;
}

void change_node(Program& p) {
  auto [root, graph] = some_place(p);
  if (graph.nodes.empty()) return;
  Node& node = p.pick(graph.nodes);
  if (node.type == CU_GRAPH_NODE_TYPE_GRAPH) {
    CUgraphNodeParams parameters{CU_GRAPH_NODE_TYPE_GRAPH};
    parameters.graph.graph = graph_of_one_node(p);
    OK(cuGraphNodeSetParams(node.handle, &parameters));
    OK(cuGraphDestroy(parameters.graph.graph));
    find_child(p, node);
    ++root.edits;
  } else if (node.type == CU_GRAPH_NODE_TYPE_HOST) {
    CUDA_HOST_NODE_PARAMS host;
    OK(cuGraphHostNodeGetParams(node.handle, &host));
    require(host.fn == count_host_call && host.userData == &p, "a host node keeps its parameters");
    OK(cuGraphHostNodeSetParams(node.handle, &host));
  } else if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    const CUDA_KERNEL_NODE_PARAMS kernel = kernel_parameters(p);
    OK(cuGraphKernelNodeSetParams(node.handle, &kernel));
  }
}

// Drivers order these lists as they like, so only the results of the calls are compared.
void list_neighbours(Program& p) {
  CUgraph graph = some_place(p).graph.handle;
  CUgraphNode first, from[4], to[4];
  std::size_t found = 1, room = std::size(from);
  OK(cuGraphGetRootNodes(graph, &first, &found));
  if (found == 0) return;
  p.one_of({CALL(cuGraphGetEdges(graph, from, to, nullptr, &room)),
            CALL(cuGraphNodeGetDependencies(first, from, nullptr, &room)),
            CALL(cuGraphNodeGetDependentNodes(first, to, nullptr, &room))});
}

void destroy_node(Program& p) {
  auto [root, graph] = some_place(p);
  if (graph.nodes.empty() || root.conditional) return;
  const Node node = p.take(graph.nodes);
  OK(cuGraphDestroyNode(node.handle));
  ++root.edits;
}

void clone_graph(Program& p) {
  Root& original = some_root(p);
  if (original.conditional) return;
  CUgraph handle;
  OK(cuGraphClone(&handle, original.handle));
  std::vector<Node> nodes;
  for (const Node& node : original.nodes) {
    Node& copy = nodes.emplace_back(Node{nullptr, node.type});
    OK(cuGraphNodeFindInClone(&copy.handle, node.handle, handle));
    if (node.inner) find_child(p, copy);
  }
  const int weight = original.weight;
  original.copied = true;
  Root& clone = adopt_root(p, handle);
  clone.nodes = std::move(nodes);
  clone.weight = weight;
}

void destroy_graph(Program& p) {
  const auto [root, graph] = some_place(p);
  if (&graph != &root) return EXPECT(CUDA_ERROR_INVALID_VALUE, cuGraphDestroy(graph.handle));
  const Root doomed = p.take(p.roots);
  OK(cuGraphDestroy(doomed.handle));
}

}  // namespace

Root& adopt_root(Program& p, CUgraph handle) {
  Root& root = p.roots.emplace_back();
  root.handle = handle;
  root.id = ++p.roots_made;
  return root;
}

Root& new_root(Program& p) {
  CUgraph graph;
  OK(cuGraphCreate(&graph, 0));
  return adopt_root(p, graph);
}

Root& some_root(Program& p) { return p.roots.empty() ? new_root(p) : p.pick(p.roots); }

Place some_place(Program& p) {
  Root& root = some_root(p);
  Graph* graph = &root;
  while (!graph->nodes.empty()) {
    const Node& node = p.pick(graph->nodes);
    if (!node.inner || p.one_in(4)) break;
    graph = node.inner.get();
  }
  return {root, *graph};
}

std::size_t count_nodes(Program& p, CUgraph graph) {
  std::size_t count;
  OK(cuGraphGetNodes(graph, nullptr, &count));
  p.note(count);
  return count;
}

CUDA_KERNEL_NODE_PARAMS kernel_parameters(const Program& p) { return {p.kernel, 1, 1, 1, 1, 1, 1}; }

std::span<const Step> graph_steps() {
  static constexpr Step steps[] = {
      {[](Program& p) { new_root(p); }, 4, Company::any},
      {[](Program& p) { add_plain_node(p, some_place(p)); }, 10},
      {[](Program& p) { count_nodes(p, some_place(p).graph.handle); }, 2},
      {list_neighbours, 2},
      {embed_copy, 6},
      {move_into_parent, 2},
      {add_conditional, 1},
      {change_node, 4},
      {destroy_node, 3},
      {clone_graph, 3},
      {destroy_graph, 5},
  };
  return steps;
}

}  // namespace stress
