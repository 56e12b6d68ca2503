// Graphs with children that are, or were, being captured into. The driver cannot always free them.
#pragma once

#include <optional>

#include "runtime/calls/call.hpp"

namespace cuguard {

struct Tracker;

namespace capture {

// Whether freeing the graph now would crash the driver, at once or later. Lock held.
bool is_fragile(Tracker& tracker, Record& graph);
// A capture into a child of `node` has failed, and the driver has freed it or not. Lock held.
void note_failed_child(Record& node, const Death& death, bool freed);

// Needs no lock, and spares one until it is true.
bool has_any_child_failed();

// Gets rid of a root graph as soon as that is safe. One that can never be freed is leaked, and its
// user objects are released.
void dispose_of(Ref root);
void dispose_of_pending();

// Each gives the call's result if it had to step in.
std::optional<CUresult> destroy_fragile_graph(Call& call, CUgraph graph);
std::optional<CUresult> refuse_to_free_captured_child(Call& call, CUgraphNode node);

}  // namespace capture
}  // namespace cuguard
