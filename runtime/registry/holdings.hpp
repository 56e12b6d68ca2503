// Which graphs hold references to which user objects.
#pragma once

#include "runtime/registry/record.hpp"

namespace cuguard {

Holding& holding_of(Record& graph, Record& object);

// `copy` was made from `source` by cloning, embedding or instantiating. The copies of the source's
// children have no records yet, so their references are counted apart.
void copy_holdings(Record& copy, Record& source);

}  // namespace cuguard
