#include "runtime/state/memory/graph_contents.hpp"

#include "runtime/driver/own_calls.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard {
namespace {

struct GraphWatcher : Watcher {
  Operations operations;
  std::vector<std::weak_ptr<ExecutableContents>> instances;

  ~GraphWatcher() override {
    for (const auto& instance : instances) {
      const std::shared_ptr<ExecutableContents> contents = instance.lock();
      if (contents == nullptr) continue;
      const Locked<Memory> memory;
      contents->source = nullptr;
      contents->drop_repeats();
    }
  }
};

struct ExecutableWatcher : Watcher {
  std::shared_ptr<ExecutableContents> contents = std::make_shared<ExecutableContents>();
};

GraphWatcher& watcher_of(Record& graph) {
  if (graph.watcher == nullptr) graph.watcher = std::make_unique<GraphWatcher>();
  return static_cast<GraphWatcher&>(*graph.watcher);
}

std::vector<CUgraphNode> dependencies_of(CUgraphNode node) {
  std::size_t count = 0;
  DRIVER(cuGraphNodeGetDependencies)(node, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  std::vector<CUgraphEdgeData> edges(count);
  // The first form refuses to leave out an edge's data, and older drivers lack the second.
  if (count != 0 && DRIVER(cuGraphNodeGetDependencies_v2)(node, nodes.data(), edges.data(),
                                                          &count) != CUDA_SUCCESS) {
    DRIVER(cuGraphNodeGetDependencies)(node, nodes.data(), &count);
  }
  return nodes;
}

// Before CUDA 13.2 the driver names a conditional node's bodies only when it makes them.
std::vector<CUgraph> graphs_below(CUgraphNode node) {
  if (CUgraph child = child_of(node)) return {child};
  std::vector<CUgraph> bodies;
  const Registry registry(Kind::node, node);
  const Record* record = registry.find_live(Kind::node, node);
  for (Record* body = record != nullptr ? record->first_owned : nullptr; body != nullptr;
       body = body->next_sibling) {
    bodies.push_back(static_cast<CUgraph>(body->handle));
  }
  return bodies;
}

// The driver pairs the nodes that nothing depends on in the order in which they were added, and
// from there each node's dependencies in their order.
void append_in_pairing_order(CUgraph graph, std::vector<CUgraphNode>& order) {
  std::vector<CUgraphNode> pending = driver::nodes_of(graph).value_or(std::vector<CUgraphNode>());
  absl::btree_map<CUgraphNode, std::vector<CUgraphNode>> unvisited;
  absl::btree_set<CUgraphNode> depended_on;
  for (CUgraphNode node : pending) {
    const std::vector<CUgraphNode>& dependencies = unvisited[node] = dependencies_of(node);
    depended_on.insert(dependencies.begin(), dependencies.end());
  }
  std::erase_if(pending, [&](CUgraphNode node) { return depended_on.contains(node); });
  while (!pending.empty()) {
    const auto visited = unvisited.extract(pending.back());
    pending.pop_back();
    if (!visited) continue;
    order.push_back(visited.key());
    for (CUgraph below : graphs_below(visited.key())) append_in_pairing_order(below, order);
    pending.insert(pending.end(), visited.mapped().begin(), visited.mapped().end());
  }
}

}  // namespace

// It allocates nothing, since a destructor calls it.
void ExecutableContents::drop_repeats() {
  static constinit std::uint64_t passes = 0;
  const std::uint64_t pass = ++passes;
  for (auto at = operations.begin(); at != operations.end();) {
    bool is_first = false;
    for (const Use& use : at->second->uses) {
      if (disabled.contains(at->first) || at->second->operand(use).is_rubbish()) continue;
      is_first |= std::exchange(use.resource->last_pass[use.word == nullptr ? 1 : 0], pass) != pass;
    }
    at = is_first ? std::next(at) : operations.erase(at);
  }
}

Operations operations_of(Record& graph) {
  Operations all;
  for_each_in_tree(graph, [&](Record& each) {
    if (each.kind != Kind::graph || each.watcher == nullptr) return;
    const Operations& own = watcher_of(each).operations;
    all.insert(own.begin(), own.end());
  });
  return all;
}

void set_operation(Record& graph, CUgraphNode node, OperationPtr operation) {
  if (operation != nullptr) {
    watcher_of(graph).operations[node] = std::move(operation);
  } else if (graph.watcher != nullptr) {
    watcher_of(graph).operations.erase(node);
  }
}

void instantiate_contents(Record& executable, Record& graph) {
  auto watcher = std::make_unique<ExecutableWatcher>();
  watcher->contents->operations = operations_of(graph);
  watcher->contents->source = static_cast<CUgraph>(graph.handle);
  auto& instances = watcher_of(graph).instances;
  if (instances.size() == instances.capacity()) {
    std::erase_if(instances, [](const auto& instance) { return instance.expired(); });
    instances.reserve(2 * instances.size());
  }
  instances.push_back(watcher->contents);
  executable.watcher = std::move(watcher);
}

std::shared_ptr<ExecutableContents> contents_of(const Record& executable) {
  const auto* watcher = static_cast<const ExecutableWatcher*>(executable.watcher.get());
  return watcher != nullptr ? watcher->contents : nullptr;
}

std::shared_ptr<ExecutableContents> contents_of(CUgraphExec executable) {
  const Registry registry(Kind::executable, executable);
  const Record* record = registry.find_live(Kind::executable, executable);
  return record != nullptr ? contents_of(*record) : nullptr;
}

std::vector<CUgraphNode> pairing_order(CUgraph graph) {
  std::vector<CUgraphNode> order;
  append_in_pairing_order(graph, order);
  return order;
}

CUgraph child_of(CUgraphNode node) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  CUgraph child = nullptr;
  DRIVER(cuGraphNodeGetType)(node, &type);
  if (type == CU_GRAPH_NODE_TYPE_GRAPH) DRIVER(cuGraphChildGraphNodeGetGraph)(node, &child);
  return child;
}

}  // namespace cuguard
