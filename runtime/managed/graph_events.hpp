// Events that a launched graph records and waits for, which carry proofs as a stream's do.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard::managed {

class Model;
struct Timeline;

struct EventNode {
  CUgraphNode node;
  CUevent event;
  bool records;
  bool ends_graph;  // nothing follows it, so it proves the whole launch
};

// For a call on an executable graph that has succeeded, or one that made it.
void note_change_to_executable(const Call& call);

// Around the adding of a graph launch to `timeline`.
void wait_for_graph_events(Model& model, Timeline& timeline, CUgraphExec executable);
void record_graph_events(Model& model, Timeline& timeline, CUgraphExec executable);

}  // namespace cuguard::managed
