// The lifetime and the shape of graphs.
#include "graph.hpp"

#include <algorithm>
#include <unordered_map>

#include "api.hpp"
#include "pool.hpp"

namespace fake {
namespace {

auto& graph_pool = *new Pool<Graph, CUgraph>;
auto& node_pool = *new Pool<Node, CUgraphNode>;

void free_node(Node& node) {
  for (CUgraph child : node.children) destroy_graph(child_graph(child));
  node_pool.destroy(node);
}

bool involves_memory(const Node* node) {
  return node->type() == CU_GRAPH_NODE_TYPE_MEM_ALLOC ||
         node->type() == CU_GRAPH_NODE_TYPE_MEM_FREE;
}

// With no array, gives the count. Otherwise fills the array, pads it and gives how many are real.
template <class T>
std::size_t hand_out(const std::vector<T>& items, T* out, std::size_t room) {
  if (!out) return items.size();
  const std::size_t given = std::min(room, items.size());
  std::fill_n(std::copy_n(items.begin(), given, out), room - given, T{});
  return given;
}

void hand_out(const Dependencies& edges, CUgraphNode* nodes, CUgraphEdgeData* data, size_t* count) {
  hand_out(edges.data, data, required(count));
  *count = hand_out(edges.nodes, nodes, *count);
}

void hand_out_nodes(CUgraph handle, bool only_roots, CUgraphNode* out, size_t* count) {
  std::vector<CUgraphNode> nodes;
  for (Node* node : graph_of(handle).nodes) {
    if (!only_roots || node->dependencies.nodes.empty()) nodes.push_back(node->handle());
  }
  *count = hand_out(nodes, out, required(count));
}

Node& node_in(const Graph& graph, CUgraphNode handle) {
  Node& node = node_of(handle);
  require(node.graph == &graph);
  return node;
}

}  // namespace

bool Dependencies::add(CUgraphNode node, CUgraphEdgeData edge) {
  if (std::ranges::find(nodes, node) != nodes.end()) return false;
  nodes.push_back(node);
  data.push_back(edge);
  return true;
}

bool Dependencies::remove(CUgraphNode node) {
  const auto found = std::ranges::find(nodes, node);
  if (found == nodes.end()) return false;
  data.erase(data.begin() + (found - nodes.begin()));
  nodes.erase(found);
  return true;
}

void Dependencies::include(const Dependencies& other) {
  for (std::size_t at = 0; at < other.nodes.size(); ++at) add(other.nodes[at], other.data[at]);
}

Graph& create_graph() { return graph_pool.create(); }

bool is_clonable(const Graph& graph) {
  return !graph.is_body && std::ranges::all_of(graph.nodes, [](const Node* node) {
    return !involves_memory(node) &&
           (node->children.empty() || is_clonable(child_graph(node->children[0])));
  });
}

Graph& clone_graph(Graph& original) {
  require(is_clonable(original), CUDA_ERROR_NOT_SUPPORTED);
  original.was_cloned = true;
  Graph& clone = create_graph();
  clone.references.copy_from(original.references);
  std::unordered_map<CUgraphNode, Node*> twins;
  for (Node* node : original.nodes) {
    if (node->action.has_unloaded_code()) crash();
    Node& twin = *(twins[node->handle()] = &add_node(clone, {}, node->action));
    twin.cloned_from = node->id;
    for (CUgraph child : node->children) give_child(twin, clone_graph(child_graph(child)));
  }
  for (Node* node : original.nodes) {
    const auto& [earlier, data] = node->dependencies;
    for (std::size_t at = 0; at < earlier.size(); ++at) {
      add_edge(*twins[earlier[at]], *twins[node->handle()], data[at]);
    }
  }
  return clone;
}

void destroy_graph(Graph& graph) {
  graph_pool.retire(graph);
  for (Node* node : graph.nodes) free_node(*node);
  graph_pool.destroy(graph);
}

Graph* find_graph(CUgraph handle) { return graph_pool.find(handle); }
Graph& graph_of(CUgraph handle) { return required(find_graph(handle)); }
Graph& child_graph(CUgraph handle) { return crash_unless(find_graph(handle)); }

Node& node_of(CUgraphNode handle) {
  require(handle != nullptr);
  return crash_unless(node_pool.find(handle));
}

Dependencies dependencies_in(const Graph& graph, const CUgraphNode* nodes,
                             const CUgraphEdgeData* data, std::size_t count) {
  require(nodes || count == 0);
  Dependencies given;
  for (std::size_t at = 0; at < count; ++at) {
    require(given.add(node_in(graph, nodes[at]).handle(), data ? data[at] : CUgraphEdgeData{}));
  }
  return given;
}

Node& add_node(Graph& graph, const Dependencies& dependencies, const Action& action) {
  Node& node = node_pool.create();
  node.graph = &graph;
  node.place = graph.nodes.insert(graph.nodes.end(), &node);
  node.action = action;
  for (std::size_t at = 0; at < dependencies.nodes.size(); ++at) {
    add_edge(node_of(dependencies.nodes[at]), node, dependencies.data[at]);
  }
  return node;
}

void add_edge(Node& from, Node& to, CUgraphEdgeData data) {
  require(&from != &to && to.dependencies.add(from.handle(), data));
  from.dependents.nodes.push_back(to.handle());
  from.dependents.data.push_back(data);
}

void give_child(Node& node, Graph& child) {
  child.owned = true;
  child.is_body = node.type() == CU_GRAPH_NODE_TYPE_CONDITIONAL;
  node.children.push_back(child.handle());
}

void api::cuGraphCreate(CUgraph* out, unsigned flags) {
  require(out && flags == 0);
  *out = create_graph().handle();
}

void api::cuGraphDestroy(CUgraph handle) {
  Graph& graph = graph_of(handle);
  require(!graph.owned);
  require(!graph.capture, CUDA_ERROR_ILLEGAL_STATE);
  destroy_graph(graph);
}

void api::cuGraphClone(CUgraph* out, CUgraph original) {
  require(out != nullptr);
  *out = clone_graph(graph_of(original)).handle();
}

void api::cuGraphNodeFindInClone(CUgraphNode* out, CUgraphNode original, CUgraph clone) {
  const auto& nodes = graph_of(clone).nodes;
  const auto twin = std::ranges::find(nodes, node_of(original).id, &Node::cloned_from);
  require(twin != nodes.end());
  required(out) = (*twin)->handle();
}

void api::cuGraphDestroyNode(CUgraphNode handle) {
  Node& node = node_of(handle);
  require(!involves_memory(&node), CUDA_ERROR_NOT_SUPPORTED);
  for (CUgraphNode earlier : node.dependencies.nodes) node_of(earlier).dependents.remove(handle);
  for (CUgraphNode later : node.dependents.nodes) node_of(later).dependencies.remove(handle);
  node.graph->nodes.erase(node.place);
  free_node(node);
}

void api::cuGraphGetNodes(CUgraph handle, CUgraphNode* out, size_t* count) {
  hand_out_nodes(handle, false, out, count);
}

void api::cuGraphGetRootNodes(CUgraph handle, CUgraphNode* out, size_t* count) {
  hand_out_nodes(handle, true, out, count);
}

void api::cuGraphGetEdges_v2(CUgraph handle, CUgraphNode* from, CUgraphNode* to,
                             CUgraphEdgeData* data, size_t* count) {
  std::vector<CUgraphNode> starts;
  Dependencies ends;
  for (Node* node : graph_of(handle).nodes) {
    const Dependencies& later = node->dependents;
    starts.insert(starts.end(), later.nodes.size(), node->handle());
    ends.nodes.insert(ends.nodes.end(), later.nodes.begin(), later.nodes.end());
    ends.data.insert(ends.data.end(), later.data.begin(), later.data.end());
  }
  hand_out(starts, from, required(count));
  hand_out(ends, to, data, count);
}

void api::cuGraphNodeGetDependencies_v2(CUgraphNode handle, CUgraphNode* out, CUgraphEdgeData* data,
                                        size_t* count) {
  hand_out(node_of(handle).dependencies, out, data, count);
}

void api::cuGraphNodeGetDependentNodes_v2(CUgraphNode handle, CUgraphNode* out,
                                          CUgraphEdgeData* data, size_t* count) {
  hand_out(node_of(handle).dependents, out, data, count);
}

void api::cuGraphAddDependencies_v2(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                    const CUgraphEdgeData* data, size_t count) {
  const Graph& graph = graph_of(handle);
  require(count == 0 || (from && to));
  for (std::size_t at = 0; at < count; ++at) {
    add_edge(node_in(graph, from[at]), node_in(graph, to[at]), data ? data[at] : CUgraphEdgeData{});
  }
}

void api::cuGraphRemoveDependencies_v2(CUgraph handle, const CUgraphNode* from,
                                       const CUgraphNode* to, const CUgraphEdgeData*,
                                       size_t count) {
  const Graph& graph = graph_of(handle);
  require(count == 0 || (from && to));
  for (std::size_t at = 0; at < count; ++at) {
    require(node_in(graph, to[at]).dependencies.remove(from[at]));
    node_of(from[at]).dependents.remove(to[at]);
  }
}

void api::cuGraphGetEdges(CUgraph handle, CUgraphNode* from, CUgraphNode* to, size_t* count) {
  api::cuGraphGetEdges_v2(handle, from, to, nullptr, count);
}

void api::cuGraphNodeGetDependencies(CUgraphNode handle, CUgraphNode* out, size_t* count) {
  api::cuGraphNodeGetDependencies_v2(handle, out, nullptr, count);
}

void api::cuGraphNodeGetDependentNodes(CUgraphNode handle, CUgraphNode* out, size_t* count) {
  api::cuGraphNodeGetDependentNodes_v2(handle, out, nullptr, count);
}

void api::cuGraphAddDependencies(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                 size_t count) {
  api::cuGraphAddDependencies_v2(handle, from, to, nullptr, count);
}

void api::cuGraphRemoveDependencies(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                    size_t count) {
  api::cuGraphRemoveDependencies_v2(handle, from, to, nullptr, count);
}

}  // namespace fake
