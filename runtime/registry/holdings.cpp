#include "runtime/registry/holdings.hpp"

namespace cuguard {

Holding& holding_of(Record& graph, Record& object) {
  Holding& holding = graph.as<GraphState>().holdings[object.generation];
  holding.object = object.ref();
  return holding;
}

void copy_holdings(Record& copy, Record& source) {
  copy.as<GraphState>().holdings.clear();
  copy.as<GraphState>().holdings_known = source.as<GraphState>().holdings_known;
  for_each_in_tree(source, [&](Record& graph) {
    if (graph.kind != Kind::graph) return;
    for (const auto& [generation, held] : graph.as<GraphState>().holdings) {
      Holding& copied = copy.as<GraphState>().holdings[generation];
      copied.object = held.object;
      (&graph == &source ? copied.count : copied.in_unseen_children) += held.count;
      copied.in_unseen_children += held.in_unseen_children;
    }
  });
}

}  // namespace cuguard
