// What the host's own pools tell of their blocks. These are called outside any driver call.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/stacks/unwind.hpp"

namespace cuguard {

enum class Pool { pytorch, other };

void note_block_allocated(Pool pool, std::uintptr_t begin, std::size_t size);
void note_block_freed(std::uintptr_t begin, const os::Frame& caller);

// Whether this thread is inside PyTorch's CUDA graph trees, the engine of mode="reduce-overhead".
// They allocate from their graphs' private pool with no capture open, and replay a graph only after
// comparing its inputs' addresses.
bool is_inside_graph_trees();

}  // namespace cuguard
