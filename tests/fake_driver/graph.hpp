// Graphs belong to no context. A node knows its child graphs only by address, as in the real
// driver: if one is freed under it, the node's next use of it crashes, or reaches the graph now
// there.
#pragma once

#include <list>
#include <map>
#include <vector>

#include "action.hpp"
#include "call.hpp"
#include "user_object.hpp"

namespace fake {

struct Capture;
struct Graph;

// Two arrays of one length, because cuStreamGetCaptureInfo hands them out.
struct Dependencies {
  bool add(CUgraphNode node, CUgraphEdgeData edge);  // false if it is there already
  bool remove(CUgraphNode node);                     // false if it is not there
  void include(const Dependencies& other);

  std::vector<CUgraphNode> nodes;
  std::vector<CUgraphEdgeData> data;
};

struct Node {
  CUgraphNode handle() { return reinterpret_cast<CUgraphNode>(this); }
  CUgraphNodeType type() const { return action.params.type; }

  std::uint64_t id = next_id();
  std::uint64_t cloned_from = 0;
  Graph* graph = nullptr;
  std::list<Node*>::iterator place;
  Action action;
  Dependencies dependencies;
  Dependencies dependents;
  std::vector<CUgraph> children;
  std::vector<void*> arguments;  // what the getters hand out as kernelParams or extra
  std::size_t packed_size = 0;
};

struct Graph {
  CUgraph handle() { return reinterpret_cast<CUgraph>(this); }

  std::list<Node*> nodes;
  bool owned = false;    // by a node
  bool is_body = false;  // of a conditional node
  bool was_cloned = false;
  std::weak_ptr<void> instance;  // the latest executable graph made from it
  Capture* capture = nullptr;
  References references;
};

Graph& create_graph();
// A graph that cannot be cloned can also have only one executable graph at a time.
bool is_clonable(const Graph& graph);
Graph& clone_graph(Graph& original);
void destroy_graph(Graph& graph);

Graph* find_graph(CUgraph handle);
Graph& graph_of(CUgraph handle);     // throws on a dead handle
Graph& child_graph(CUgraph handle);  // crashes on one
Node& node_of(CUgraphNode handle);   // crashes on one

Dependencies dependencies_in(const Graph& graph, const CUgraphNode* nodes,
                             const CUgraphEdgeData* data, std::size_t count);
Node& add_node(Graph& graph, const Dependencies& dependencies, const Action& action);
void add_edge(Node& from, Node& to, CUgraphEdgeData data);
void give_child(Node& node, Graph& child);

// Checks a node's parameters. Child graphs are left to the caller.
Action node_action(const CUgraphNodeParams& params);

// The value with which a launch finds a conditional handle.
unsigned condition_value(CUgraphConditionalHandle handle);

}  // namespace fake
