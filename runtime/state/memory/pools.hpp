// What the host's own pools tell of their blocks. These are called outside any driver call.
#pragma once

#include "runtime/driver/slow_path.hpp"
#include "runtime/stacks/unwind.hpp"
#include "runtime/state/memory/young_blocks.hpp"

namespace cuguard {

enum class Pool { pytorch, other };

// Set when the driver allocates for this thread. A pool does that just before it hands out a block.
inline constinit thread_local bool has_new_allocation = false;

void note_block_allocated(Pool pool, os::AddressRange block);
void note_block_freed(std::uintptr_t begin, const os::Frame& caller);

// Each of these two is all that most blocks need. If it gives false, call the one above.
inline bool try_note_block_allocated(os::AddressRange block) {
  using namespace slow_path;
  const Flags flags = of_process.load(std::memory_order_acquire);
  return (flags & (checking_memory | checking_memory_fully | capturing)) == checking_memory &&
         !has_new_allocation && young_blocks.try_add(block);
}

inline bool try_note_block_freed(std::uintptr_t begin) {
  return !slow_path::is_on(slow_path::checking_memory_fully) && young_blocks.try_remove(begin);
}

// Whether this thread is inside PyTorch's CUDA graph trees, the engine of mode="reduce-overhead".
// They allocate from their graphs' private pool with no capture open, and replay a graph only after
// comparing its inputs' addresses.
bool is_inside_graph_trees();

}  // namespace cuguard
