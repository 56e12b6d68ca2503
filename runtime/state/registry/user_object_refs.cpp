#include "runtime/state/registry/user_object_refs.hpp"

namespace cuguard {

[[gnu::noinline]] void DeleteUserObjectRefs::operator()(UserObjectRefs* refs) const { delete refs; }

[[gnu::noinline]] RefCount& ref_count_of(Record& graph, Ref object) {
  if (graph.user_objects == nullptr) graph.user_objects.reset(new UserObjectRefs);
  RefCount& held = (*graph.user_objects)[object.generation];
  held.object = object;
  return held;
}

void copy_user_object_refs(Record& copy, Record& source) {
  copy.user_objects = nullptr;
  copy.as<GraphState>().refs_known = source.as<GraphState>().refs_known;
  for_each_in_tree(source, [&](Record& graph) {
    if (graph.user_objects == nullptr) return;
    for (const auto& [generation, held] : *graph.user_objects) {
      RefCount& copied = ref_count_of(copy, held.object);
      (&graph == &source ? copied.count : copied.in_unseen_children) += held.count;
      copied.in_unseen_children += held.in_unseen_children;
    }
  });
}

}  // namespace cuguard
