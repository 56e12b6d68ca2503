// Graphs with children that are, or were, being captured into. The driver cannot always free them.
#pragma once

#include "runtime/state/captures.hpp"

namespace cuguard::capture {

// Whether freeing the graph now would crash the driver, at once or later.
bool is_fragile(CapturesAndRecords& locked, Record& graph);
// A capture into a child of `node` has failed, and the driver has freed it or not. Needs the locks.
void note_failed_child(Record& node, const Death& death, bool freed);

// Gets rid of a root graph as soon as that is safe. One that can never be freed is leaked, and its
// user objects are released.
void dispose_of(Ref root);
void dispose_of_pending();

}  // namespace cuguard::capture
