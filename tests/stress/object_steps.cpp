// User objects and the references that the program and its graphs hold.
#include "tests/stress/program.hpp"

namespace stress {
namespace {

Object& new_object(Program& p) {
  Object& object = p.objects.emplace_back();
  object.held = 1 + p.below(2);
  const auto destructor = [](void* self) { ++static_cast<Object*>(self)->destructions; };
  OK(cuUserObjectCreate(&object.handle, &object, destructor, object.held,
                        CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  return object;
}

void retain(Program& p) {
  Object& object = some_held_object(p);
  OK(cuUserObjectRetain(object.handle, 1));
  ++object.held;
}

void release(Program& p) {
  Object& object = some_held_object(p);
  const unsigned count = 1 + p.below(object.held);
  object.held -= count;
  OK(cuUserObjectRelease(object.handle, count));
}

void give_to_graph(Program& p) {
  Graph& graph = some_place(p).graph;
  Object& object = some_held_object(p);
  const bool move = p.one_in(2);
  OK(cuGraphRetainUserObject(graph.handle, object.handle, 1, move ? CU_GRAPH_USER_OBJECT_MOVE : 0));
  object.held -= move;
  graph.references.push_back(&object);
}

void take_from_graph(Program& p) {
  Graph& graph = some_place(p).graph;
  if (graph.references.empty()) return;
  const Object* object = p.take(graph.references);
  require(object->destructions == 0, "a graph keeps its user objects alive");
  OK(cuGraphReleaseUserObject(graph.handle, object->handle, 1));
}

}  // namespace

Object& some_held_object(Program& p) {
  if (p.objects.empty()) return new_object(p);
  Object& object = p.pick(p.objects);
  return object.held ? object : new_object(p);
}

std::span<const Step> object_steps() {
  static constexpr Step steps[] = {
      {[](Program& p) { new_object(p); }, 2, Company::any},
      {retain, 1, Company::any},
      {release, 4, Company::any},
      {give_to_graph, 7},
      {take_from_graph, 3},
  };
  return steps;
}

}  // namespace stress
