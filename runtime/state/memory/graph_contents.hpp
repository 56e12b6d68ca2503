// What graphs and executable graphs name. It hangs from their records, and so ends with them.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include "runtime/state/memory/operation.hpp"

namespace cuguard {

// Nodes that name nothing are left out.
using Operations = absl::btree_map<CUgraphNode, OperationPtr>;

// Such a use never changes, so it can be read without a lock.
struct PageableUse {
  OperationPtr operation;
  const Use* use;
};

// Needs Locked<Memory>.
struct ExecutableContents {
  // Those of its children too. The host names a node by its handle in `source`, through every
  // update.
  Operations operations;
  absl::btree_set<CUgraphNode> disabled;
  // The graph that was instantiated. Null once that has gone, and with it the way to name a node.
  CUgraph source = nullptr;
  // Its nodes in pairing_order(), once that has been needed.
  std::vector<CUgraphNode> source_order;
  // After an update from another graph, the keys are that graph's nodes, in this order, until the
  // host names a node. Only then is it sure not to be destroying the source.
  std::vector<CUgraphNode> key_order;

  // Memory::generation() when nothing that it names had gone, and its uses of pageable memory.
  std::uint64_t checked_at = 0;
  std::vector<PageableUse> on_pageable_memory;

  // For when no node can be named any more: keeps the first operation on each resource.
  void drop_repeats();
};

// These need a Registry that holds the record.

// Of the graph and of all below it.
Operations operations_of(Record& graph);
// A null operation erases.
void set_operation(Record& graph, CUgraphNode node, OperationPtr operation);
void instantiate_contents(Record& executable, Record& graph);
// Null if its graph was not known.
std::shared_ptr<ExecutableContents> contents_of(const Record& executable);

// These take their own locks.

std::shared_ptr<ExecutableContents> contents_of(CUgraphExec executable);
// The nodes of a graph and of all below it, in an order that two graphs share if cuGraphExecUpdate
// can pair their nodes. It calls the driver.
std::vector<CUgraphNode> pairing_order(CUgraph graph);
// Null unless the node is a child graph's.
CUgraph child_of(CUgraphNode node);

void track_graph_contents(const Steps& steps);

}  // namespace cuguard
