// Keeps freed memory that a graph names from a new owner, whom the graph would overwrite. With
// `full`, memory that was freed lately is kept back too.
//
//   at most 1 MiB    shares its pages with others, so it is held: not really freed
//   larger           is freed, and its range reserved, which costs no memory
//   of a pool        is freed, and an allocation that lands on it is traded for another
#include <list>
#include <map>

#include "runtime/checks/memory/parts.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/captures.hpp"
#include "runtime/state/contexts.hpp"

namespace cuguard::memory {
namespace {

using Type = Resource::Type;

constexpr std::size_t largest_held = 1 << 20;
constexpr std::size_t held_budget = 32 << 20;
constexpr std::size_t page_of_device = 2 << 20;
constexpr std::uint64_t recent_frees = 256;

bool is_small(const Resource& allocation) { return allocation.size() <= largest_held; }

struct Hold {
  ResourcePtr allocation;
  bool is_reservation = false;
  CUevent freed = nullptr;  // for a free in stream order, which earlier work may still precede
  std::uint64_t recent_until = 0;  // a count of frees

  // In whole pages of the device: what is reserved, or what held memory keeps from being freed.
  os::AddressRange pages() const {
    const auto [begin, end] = allocation->range;
    return {begin / page_of_device * page_of_device,
            (end + page_of_device - 1) / page_of_device * page_of_device};
  }
  void for_each_held_page(auto visit) const {
    if (is_reservation) return;
    for (auto [page, end] = pages(); page != end; page += page_of_device) visit(page);
  }
};

struct Holds {
  std::list<Hold> all;                               // each is looked at in turn, from the front
  std::map<std::uintptr_t, std::size_t> held_pages;  // with the number of holds in each
  std::uint64_t frees = 0;

  bool has_room_for(const Hold& hold) const {
    std::size_t pages = held_pages.size();
    hold.for_each_held_page(
        [&](std::uintptr_t page) { pages += held_pages.contains(page) ? 0 : 1; });
    return pages * page_of_device <= held_budget;
  }
};

void add_hold(Hold hold) {
  const bool keeps_recent = slow_path::is_on(slow_path::checking_memory_fully);
  const Locked<Holds> holds;
  hold.recent_until = ++holds->frees + (keeps_recent ? recent_frees : 0);
  holds->all.push_back(hold);
  hold.for_each_held_page([&](std::uintptr_t page) { ++holds->held_pages[page]; });
  hold.allocation->is_kept_back = true;
  slow_path::set(slow_path::holding_memory, true);
}

// In the order of `stream`, unless that is null.
void release(const Hold& hold, CUstream stream = nullptr) {
  const CUdeviceptr address = hold.allocation->range.begin;
  if (hold.freed != nullptr) DRIVER(cuEventDestroy_v2)(hold.freed);
  if (hold.is_reservation) {
    DRIVER(cuMemAddressFree)(address, hold.pages().end - hold.pages().begin);
  } else if (stream != nullptr) {
    DRIVER(cuMemFreeAsync)(address, stream);
  } else if (hold.allocation->type == Type::pinned) {
    DRIVER(cuMemFreeHost)(reinterpret_cast<void*>(address));
  } else {
    DRIVER(cuMemFree_v2)(address);
  }
}

// Ends the holds that `selects`, until it has passed over `most`. Returns whether it ended any.
bool end_holds(std::size_t most, absl::FunctionRef<bool(const Holds&, const Hold&)> selects,
               CUstream stream = nullptr) {
  std::list<Hold> ended;
  {
    const Locked<Holds> holds;
    for (std::size_t left = std::min(most, holds->all.size()); left > 0 && !holds->all.empty();) {
      if (selects(*holds, holds->all.front())) {
        ended.splice(ended.end(), holds->all, holds->all.begin());
        ended.back().allocation->is_kept_back = false;
        ended.back().for_each_held_page([&](std::uintptr_t page) {
          if (--holds->held_pages[page] == 0) holds->held_pages.erase(page);
        });
      } else {
        holds->all.splice(holds->all.end(), holds->all, holds->all.begin());
        --left;
      }
    }
    slow_path::set(slow_path::holding_memory, !holds->all.empty());
  }
  if (ended.empty()) return false;
  const driver::RelaxedCaptureMode relaxed;
  for (const Hold& hold : ended) {
    const bool is_in_use = stream != nullptr && hold.freed != nullptr &&
                           DRIVER(cuEventQuery)(hold.freed) == CUDA_ERROR_NOT_READY;
    is_in_use ? add_hold(hold) : release(hold, stream);
  }
  return true;
}

// Held memory is freed just before a free of the host's, and in the same way, so that it adds no
// wait. Memory that no graph names makes room for memory that one does.
void end_needless_holds(const Hold& next, CUstream stream) {
  constexpr std::size_t most_for_each_free = 8;
  constexpr std::size_t most_to_make_room = 512;
  if (!slow_path::is_on(slow_path::holding_memory) || slow_path::is_on(slow_path::capturing))
    return;
  const auto is_needless = [&](const Holds& holds, const Hold& hold) {
    const Resource& kept = *hold.allocation;
    if (kept.graph_refs != 0) return false;
    if (hold.is_reservation) return holds.frees >= hold.recent_until;
    const bool can_free = stream == nullptr || kept.type == Type::device;
    return can_free && kept.context == next.allocation->context &&
           (holds.frees >= hold.recent_until || !holds.has_room_for(next));
  };
  const bool needs_room = next.allocation->graph_refs != 0 && !Locked<Holds>()->has_room_for(next);
  end_holds(needs_room ? most_to_make_room : most_for_each_free, is_needless, stream);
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

// Null if no event can be recorded. The decoy's free has succeeded, so the stream is not captured.
CUevent mark_end_of(CUstream stream, CUcontext context) {
  CUevent event = driver::create_event_in(context);
  if (event != nullptr) DRIVER(cuEventRecord)(event, stream);
  return event;
}

// The host's call frees a decoy, and so waits and fails exactly as it would have.
CUresult hold(Call& call, const ResourcePtr& allocation) {
  const bool has_room = Locked<Holds>()->has_room_for({allocation});
  const std::optional<Context> context = find_context(allocation->context);
  // A green context's memory ends with another context, so its end could be missed.
  const bool can_hold = has_room && context && context->type != Context::Type::green;
  const std::uintptr_t decoy = can_hold ? allocate_decoy(*allocation) : 0;
  if (decoy == 0) return call.proceed();
  call.argument<std::uintptr_t>(0) = decoy;
  const CUresult result = call.proceed();
  call.argument<std::uintptr_t>(0) = allocation->range.begin;
  if (result == CUDA_SUCCESS) {
    add_hold({allocation, false,
              is_entry_of<cuMemFreeAsync>(call.entry)
                  ? mark_end_of(call.stream(), allocation->context)
                  : nullptr});
  } else {
    const driver::RelaxedCaptureMode relaxed;
    release({make_resource(allocation->type, {decoy, decoy + 1})});
  }
  return result;
}

CUresult reserve(Call& call, const ResourcePtr& allocation) {
  if (const CUresult result = call.proceed(); result != CUDA_SUCCESS) return result;
  const CUdeviceptr wanted = allocation->range.begin;
  const Hold reservation{allocation, true};
  const std::size_t size = reservation.pages().end - reservation.pages().begin;
  const driver::RelaxedCaptureMode relaxed;
  CUdeviceptr reserved = 0;
  if (DRIVER(cuMemAddressReserve)(&reserved, size, 0U, wanted, 0U) == CUDA_SUCCESS) {
    reserved == wanted ? add_hold(reservation) : void(DRIVER(cuMemAddressFree)(reserved, size));
  }
  return CUDA_SUCCESS;
}

// What the call frees, if it is of a type that the call can free and that can be kept back.
ResourcePtr keepable_allocation(const Call& call) {
  const ResourcePtr allocation =
      Locked<Memory>()->live_allocation_beginning_at(freed_address(call));
  const bool is_keepable =
      allocation != nullptr && allocation->type <= Type::pinned && takes_precautions() &&
      !in_callback() &&
      (allocation->type == Type::pinned) == is_entry_of<cuMemFreeHost>(call.entry);
  return is_keepable ? allocation : nullptr;
}

CUresult free_and_keep_back(Call& call) {
  const ResourcePtr allocation = keepable_allocation(call);
  if (allocation == nullptr) return call.proceed();
  end_needless_holds({allocation, !is_small(*allocation)}, nullptr);
  if (allocation->graph_refs == 0 && !slow_path::is_on(slow_path::checking_memory_fully))
    return call.proceed();
  if (!is_small(*allocation)) return reserve(call, allocation);
  // The model of a limited device must see managed memory go.
  const bool is_modelled =
      allocation->type == Type::managed && slow_path::is_on(slow_path::limited_device);
  return is_modelled ? call.proceed() : hold(call, allocation);
}

// The driver frees such memory later and unseen, so there is no moment at which to reserve it.
CUresult free_in_stream_and_hold(Call& call) {
  const ResourcePtr allocation = keepable_allocation(call);
  if (allocation == nullptr || allocation->type != Type::device ||
      facts_of(call.stream()).context.handle != allocation->context) {
    return call.proceed();
  }
  end_needless_holds({allocation}, call.stream());
  return allocation->graph_refs != 0 ? hold(call, allocation) : call.proceed();
}

CUresult release_when_out_of_memory(Call& call) {
  const CUresult result = call.proceed();
  const bool has_freed =
      result == CUDA_ERROR_OUT_OF_MEMORY &&
      end_holds(SIZE_MAX, [](const Holds&, const Hold& hold) { return !hold.is_reservation; });
  return has_freed ? call.proceed() : result;
}

// An allocation at the same address and at least as large would be taken for the freed one's
// successor, and end the check, so it is always traded. After any other the launch is still caught,
// so those are traded only at first, and a graph that is merely kept costs a job little.
bool lands_on_named_memory(CUdeviceptr begin, std::size_t size) {
  constexpr std::uint64_t most_trades = 64;
  bool lands = false;
  Locked<Memory>()->for_each_allocation({begin, begin + size}, [&](const ResourcePtr& freed) {
    if (freed->is_live() || freed->graph_refs == 0) return;
    lands |= ++freed->times_offered <= most_trades ||
             (freed->range.begin == begin && freed->size() <= size);
  });
  return lands;
}

// Allocating and freeing in the call's own stream wait for nothing.
CUresult step_around_named_memory(Call& call, CUdeviceptr* address, std::size_t size) {
  constexpr std::size_t most_attempts = 16;
  const CUresult result = call.proceed();
  if (result != CUDA_SUCCESS || !takes_precautions() || is_captured(call.stream())) return result;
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
  steps.when(checking_memory).around<free_and_keep_back, cuMemFree_v2, cuMemFreeHost>();
  steps.when(checking_memory).around<free_in_stream_and_hold, cuMemFreeAsync>();
  steps.when(holding_memory)
      .around<release_when_out_of_memory, cuMemAlloc_v2, cuMemAllocPitch_v2, cuMemAllocManaged,
              cuMemAllocHost_v2, cuMemHostAlloc, cuMemAllocAsync, cuMemAllocFromPoolAsync,
              cuMemCreate, cuArrayCreate_v2, cuArray3DCreate_v2, cuMipmappedArrayCreate,
              cuModuleLoad, cuModuleLoadData, cuModuleLoadDataEx, cuModuleLoadFatBinary,
              cuGraphInstantiateWithFlags, cuGraphInstantiateWithParams>();
  steps.when(graph_names_freed)
      .around<step_around_named_memory, cuMemAllocAsync, cuMemAllocFromPoolAsync>();
  context_ending.subscribe(release_with_context);
}

}  // namespace cuguard::memory
