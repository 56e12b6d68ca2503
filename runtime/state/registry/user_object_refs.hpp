// Which graphs hold references to which user objects.
#pragma once

#include <absl/container/btree_map.h>

#include "runtime/state/registry/record.hpp"

namespace cuguard {

// References to one user object.
struct RefCount {
  Ref object;
  std::uint64_t count = 0;
  std::uint64_t in_unseen_children = 0;
};

// By the object's generation.
struct UserObjectRefs : absl::btree_map<std::uint64_t, RefCount> {};

RefCount& ref_count_of(Record& graph, Ref object);

// `copy` was made from `source` by cloning, embedding or instantiating. The copies of the source's
// children have no records yet, so their references are counted apart.
void copy_user_object_refs(Record& copy, Record& source);

}  // namespace cuguard
