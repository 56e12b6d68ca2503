#include "runtime/registry/holdings.hpp"

namespace cuguard {

[[gnu::noinline]] void DeleteHoldings::operator()(Holdings* holdings) const { delete holdings; }

[[gnu::noinline]] Holding& holding_of(Record& graph, Ref object) {
  if (graph.holdings == nullptr) graph.holdings.reset(new Holdings);
  Holding& holding = (*graph.holdings)[object.generation];
  holding.object = object;
  return holding;
}

void copy_holdings(Record& copy, Record& source) {
  copy.holdings = nullptr;
  copy.as<GraphState>().holdings_known = source.as<GraphState>().holdings_known;
  for_each_in_tree(source, [&](Record& graph) {
    if (graph.holdings == nullptr) return;
    for (const auto& [generation, held] : *graph.holdings) {
      Holding& copied = holding_of(copy, held.object);
      (&graph == &source ? copied.count : copied.in_unseen_children) += held.count;
      copied.in_unseen_children += held.in_unseen_children;
    }
  });
}

}  // namespace cuguard
