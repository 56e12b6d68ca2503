#include "runtime/state/memory/pools.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "runtime/python/frames.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/memory/memory.hpp"

namespace cuguard {
namespace {

void follow(auto change) try {
  using namespace slow_path;
  const Flags flags = of_process.load(std::memory_order_acquire);
  if ((flags & (checking_memory | tracking_stopped)) != checking_memory || thread_holds_lock())
    return;
  change();
} catch (const std::bad_alloc&) {
  stop_tracking("memory ran out");
}

// PyTorch does not say which pool a block is from. But while a capture is open it serves that
// capture from the private pool, and no segment ever changes pools.
[[gnu::noinline]] void describe_allocations_under(Pool pool, os::AddressRange block) {
  const bool is_new = std::exchange(has_new_allocation, false);
  const bool is_graph_pool = pool == Pool::pytorch && (slow_path::is_on(slow_path::capturing) ||
                                                       (is_new && is_inside_graph_trees()));
  Locked<Memory>()->for_each_allocation(block, [&](const ResourcePtr& allocation) {
    allocation->has_blocks = true;
    allocation->is_graph_pool |= is_graph_pool;
  });
}

// The block's extent, if `full` follows it.
Extent* live_extent_at(Memory& memory, std::uintptr_t begin) {
  if (!slow_path::is_on(slow_path::checking_memory_fully)) return nullptr;
  Extent* extent = memory.extents.find(begin);
  const bool is_block = extent != nullptr && extent->type == Extent::Type::live_block;
  return is_block && extent->range.begin == begin ? extent : nullptr;
}

[[gnu::noinline]] void bury_with_stack(std::uintptr_t begin, const ResourcePtr& block,
                                       const os::Frame& caller) {
  const Death death{CallSite::remember(caller).timed(), "its pool"};
  const Locked<Memory> memory;
  if (block != nullptr) memory->bury(block, death);
  if (Extent* extent = live_extent_at(*memory, begin))
    memory->extents.free_block(*extent, death.site);
}

}  // namespace

void note_block_allocated(Pool pool, os::AddressRange block) {
  if (block.begin == 0 || block.end <= block.begin) return;
  follow([&] {
    if (has_new_allocation || slow_path::is_on(slow_path::capturing)) [[unlikely]]
      describe_allocations_under(pool, block);
    const Locked<Memory> memory;
    memory->blocks.add(block);
    if (slow_path::is_on(slow_path::checking_memory_fully)) memory->extents.add_block(block);
  });
}

// A stack costs more than all the rest, so it is taken only if a report may need it.
void note_block_freed(std::uintptr_t begin, const os::Frame& caller) {
  follow([&] {
    ResourcePtr block;
    {
      const Locked<Memory> memory;
      block = memory->blocks.remove(begin);
      Extent* extent = live_extent_at(*memory, begin);
      if ((block == nullptr || block->graph_refs == 0) &&
          (extent == nullptr || extent->is_routine())) {
        if (extent != nullptr) memory->extents.free_block(*extent, {});
        return;
      }
    }
    bury_with_stack(begin, block, caller);
  });
}

bool is_inside_graph_trees() {
  constexpr std::size_t depth = 64;
  static constinit thread_local std::pair<std::uint64_t, bool> last_answer{0, false};
  python::protect_frames_of(os::thread_id());
  const python::FrameReader reader(python::thread_state(), os::thread_id());
  WordHash stack;
  const std::size_t count = reader.add_to(stack, depth);
  if (stack.value() != last_answer.first) {
    std::vector<python::Frame> frames(count);
    reader.copy(frames);
    last_answer = {stack.value(), std::ranges::any_of(frames, [](const python::Frame& frame) {
                     return std::string_view(frame.file.data()).ends_with("cudagraph_trees.py");
                   })};
  }
  return last_answer.second;
}

}  // namespace cuguard
