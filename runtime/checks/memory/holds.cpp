// Keeps freed memory that a graph names from a new owner, whom the graph would overwrite. With
// `full`, memory that was freed lately is kept back too.
//
//   at most 1 MiB    shares its pages with others, so it is held: not really freed
//   larger           is freed, and its range reserved, which costs no memory
//   of a pool        is freed, and an allocation that lands on it is traded for another
#include <list>

#include "runtime/checks/memory/parts.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/captures.hpp"
#include "runtime/state/contexts.hpp"

namespace cuguard::memory {
namespace {

using Type = Resource::Type;

constexpr std::size_t largest_held = 1 << 20;
constexpr std::size_t held_budget = 32 << 20;
constexpr std::size_t smallest_allocation = 512;
constexpr std::size_t page_of_device = 2 << 20;
constexpr std::uint64_t recent_frees = 256;

bool is_small(const Resource& allocation) { return allocation.size() <= largest_held; }

// What is held, or else reserved.
std::size_t kept_size(const Resource& allocation) {
  const std::size_t unit = is_small(allocation) ? smallest_allocation : page_of_device;
  return (allocation.size() + unit - 1) / unit * unit;
}

struct Hold {
  ResourcePtr allocation;
  std::uint64_t recent_until;  // a count of frees
};

struct Holds {
  std::list<Hold> all;  // each is looked at in turn, from the front
  std::size_t held_bytes = 0;
  std::uint64_t frees = 0;

  ResourcePtr take(std::list<Hold>::iterator hold) {
    ResourcePtr allocation = std::move(hold->allocation);
    all.erase(hold);
    allocation->is_kept_back = false;
    if (is_small(*allocation)) held_bytes -= kept_size(*allocation);
    return allocation;
  }
};

void release(const Resource& allocation) {
  if (!is_small(allocation)) {
    DRIVER(cuMemAddressFree)(CUdeviceptr{allocation.range.begin}, kept_size(allocation));
  } else if (allocation.type == Type::pinned) {
    DRIVER(cuMemFreeHost)(reinterpret_cast<void*>(allocation.range.begin));
  } else {
    DRIVER(cuMemFree_v2)(CUdeviceptr{allocation.range.begin});
  }
}

// Ends the holds that `selects`, until it has passed over `most`. Returns whether it ended any.
bool end_holds(std::size_t most, absl::FunctionRef<bool(const Holds&, const Hold&)> selects) {
  std::vector<ResourcePtr> ended;
  {
    const Locked<Holds> holds;
    for (std::size_t left = std::min(most, holds->all.size()); left > 0 && !holds->all.empty();) {
      if (selects(*holds, holds->all.front())) {
        ended.push_back(holds->take(holds->all.begin()));
      } else {
        holds->all.splice(holds->all.end(), holds->all, holds->all.begin());
        --left;
      }
    }
    slow_path::set(slow_path::holding_memory, !holds->all.empty());
  }
  if (ended.empty()) return false;
  const driver::RelaxedCaptureMode relaxed;
  for (const ResourcePtr& allocation : ended) release(*allocation);
  return true;
}

// Freeing held memory waits for its context's work, so it is done just before a free of the host's
// that waits for the same. Memory that no graph names makes room for memory that one does.
void end_needless_holds(const Resource& freed) {
  constexpr std::size_t most_for_each_free = 8;
  const bool lacks_room =
      is_small(freed) && Locked<Holds>()->held_bytes + kept_size(freed) > held_budget;
  end_holds(lacks_room && freed.names != 0 ? SIZE_MAX : most_for_each_free,
            [&](const Holds& holds, const Hold& hold) {
              const Resource& kept = *hold.allocation;
              if (kept.names != 0 || (is_small(kept) && kept.context != freed.context))
                return false;
              return holds.frees >= hold.recent_until || (lacks_room && is_small(kept));
            });
}

void add_hold(const ResourcePtr& allocation) {
  const bool keeps_recent = slow_path::is_on(slow_path::checking_memory_fully);
  const Locked<Holds> holds;
  holds->all.push_back({allocation, ++holds->frees + (keeps_recent ? recent_frees : 0)});
  if (is_small(*allocation)) holds->held_bytes += kept_size(*allocation);
  allocation->is_kept_back = true;
  slow_path::set(slow_path::holding_memory, true);
}

// An allocation like this one, or 0.
std::uintptr_t allocate_decoy(const Resource& allocation) {
  const driver::RelaxedCaptureMode relaxed;
  const driver::CurrentContext current(allocation.context);
  CUdeviceptr decoy = 0;
  if (!current.entered()) return 0;
  const CUresult result = allocation.type == Type::pinned
                              ? DRIVER(cuMemAllocHost_v2)(reinterpret_cast<void**>(&decoy), 1U)
                              : DRIVER(cuMemAlloc_v2)(&decoy, 1U);
  return result == CUDA_SUCCESS ? decoy : 0;
}

// The host's call frees a decoy, and so waits and fails exactly as it would have.
CUresult hold(Call& call, const ResourcePtr& allocation) {
  const bool has_room = Locked<Holds>()->held_bytes + kept_size(*allocation) <= held_budget;
  const std::optional<Context> context = find_context(allocation->context);
  // A green context's memory ends with another context, so its end could be missed.
  const bool can_hold = has_room && context && context->type != Context::Type::green;
  const std::uintptr_t decoy = can_hold ? allocate_decoy(*allocation) : 0;
  if (decoy == 0) return call.proceed();
  call.argument<std::uintptr_t>(0) = decoy;
  const CUresult result = call.proceed();
  call.argument<std::uintptr_t>(0) = allocation->range.begin;
  if (result == CUDA_SUCCESS) {
    add_hold(allocation);
  } else {
    const driver::RelaxedCaptureMode relaxed;
    release(*make_resource(allocation->type, {decoy, decoy + 1}));
  }
  return result;
}

CUresult reserve(Call& call, const ResourcePtr& allocation) {
  if (const CUresult result = call.proceed(); result != CUDA_SUCCESS) return result;
  const CUdeviceptr wanted = allocation->range.begin;
  const std::size_t size = kept_size(*allocation);
  const driver::RelaxedCaptureMode relaxed;
  CUdeviceptr reserved = 0;
  if (DRIVER(cuMemAddressReserve)(&reserved, size, 0U, wanted, 0U) == CUDA_SUCCESS) {
    reserved == wanted ? add_hold(allocation) : void(DRIVER(cuMemAddressFree)(reserved, size));
  }
  return CUDA_SUCCESS;
}

// `is_pinned` says which memory the call frees. It fails for the other.
template <bool is_pinned>
CUresult free_and_keep_back(Call& call) {
  const ResourcePtr allocation = Locked<Memory>()->live_allocation_at(freed_address(call));
  if (allocation == nullptr || allocation->range.begin != freed_address(call) ||
      allocation->type > Type::pinned || (allocation->type == Type::pinned) != is_pinned ||
      !takes_precautions() || in_callback()) {
    return call.proceed();
  }
  if (slow_path::is_on(slow_path::holding_memory) && !slow_path::is_on(slow_path::capturing)) {
    end_needless_holds(*allocation);
  }
  const bool is_wanted =
      allocation->names != 0 || slow_path::is_on(slow_path::checking_memory_fully);
  // The model of a limited device must see managed memory go.
  const bool is_modelled =
      allocation->type == Type::managed && slow_path::is_on(slow_path::limited_device);
  if (!is_wanted || is_modelled) return call.proceed();
  return is_small(*allocation) ? hold(call, allocation) : reserve(call, allocation);
}

CUresult release_when_out_of_memory(Call& call) {
  const CUresult result = call.proceed();
  const bool has_freed = result == CUDA_ERROR_OUT_OF_MEMORY &&
                         end_holds(SIZE_MAX, [](const Holds&, const Hold&) { return true; });
  return has_freed ? call.proceed() : result;
}

// Each such range is defended only so often, so that a graph which is merely kept cannot slow a
// job's allocations for good.
bool lands_on_named_memory(CUdeviceptr begin, std::size_t size) {
  constexpr int most_defences = 64;
  bool lands = false;
  Locked<Memory>()->for_each_allocation({begin, begin + size}, [&](const ResourcePtr& freed) {
    lands |= !freed->is_live() && freed->names != 0 && freed->defences++ < most_defences;
  });
  return lands;
}

// Allocating and freeing in the call's own stream wait for nothing.
CUresult step_around_named_memory(Call& call, CUdeviceptr* address, std::size_t size) {
  constexpr std::size_t most_attempts = 16;
  const CUresult result = call.proceed();
  if (result != CUDA_SUCCESS || !takes_precautions() ||
      (slow_path::is_on(slow_path::capturing) && is_capturing(call.stream())))
    return result;
  absl::InlinedVector<CUdeviceptr, 1> passed_over;
  while (passed_over.size() < most_attempts && lands_on_named_memory(*address, size)) {
    const CUdeviceptr previous = *address;
    if (call.proceed() != CUDA_SUCCESS) {
      *address = previous;
      break;
    }
    passed_over.push_back(previous);
  }
  for (const CUdeviceptr each : passed_over) DRIVER(cuMemFreeAsync)(each, call.stream());
  return CUDA_SUCCESS;
}

void release_with_context(Call&, const ContextEnd& end) {
  end_holds(SIZE_MAX, [&](const Holds&, const Hold& hold) {
    return hold.allocation->context == end.context;
  });
}

}  // namespace

void keep_freed_memory_back(const Steps& steps) {
  using namespace slow_path;
  steps.when(checking_memory).around<free_and_keep_back<false>, cuMemFree_v2>();
  steps.when(checking_memory).around<free_and_keep_back<true>, cuMemFreeHost>();
  steps.when(holding_memory)
      .around<release_when_out_of_memory, cuMemAlloc_v2, cuMemAllocPitch_v2, cuMemAllocManaged,
              cuMemAllocHost_v2, cuMemHostAlloc, cuMemAllocAsync, cuMemAllocFromPoolAsync,
              cuMemCreate, cuArrayCreate_v2, cuArray3DCreate_v2, cuMipmappedArrayCreate>();
  steps.when(graph_names_freed)
      .around<step_around_named_memory, cuMemAllocAsync, cuMemAllocFromPoolAsync>();
  context_ending.subscribe(release_with_context);
}

}  // namespace cuguard::memory
