#pragma once

#include <absl/container/btree_map.h>
#include <cstdint>

namespace cuguard::managed {

// Never reused, unlike a stream's address.
using TimelineId = std::uint64_t;

// A point in the program's order: for each stream, how many of its operations come before it.
using Clock = absl::btree_map<TimelineId, std::uint64_t>;

}  // namespace cuguard::managed
