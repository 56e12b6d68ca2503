// Which graphs hold references to which user objects.
#pragma once

#include <absl/container/btree_map.h>

#include "runtime/registry/record.hpp"

namespace cuguard {

// References to one user object.
struct Holding {
  Ref object;
  std::uint64_t count = 0;
  std::uint64_t in_unseen_children = 0;
};

// By the object's generation.
struct Holdings : absl::btree_map<std::uint64_t, Holding> {};

Holding& holding_of(Record& graph, Ref object);

// `copy` was made from `source` by cloning, embedding or instantiating. The copies of the source's
// children have no records yet, so their references are counted apart.
void copy_holdings(Record& copy, Record& source);

}  // namespace cuguard
