#include "runtime/calls/contexts.hpp"

#include <fmt/core.h>
#include <map>

#include "runtime/attention.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/calls/background_waits.hpp"
#include "runtime/calls/shells.hpp"
#include "runtime/capture/closing.hpp"
#include "runtime/driver.hpp"
#include "runtime/managed/streams.hpp"

namespace cuguard {
namespace {

using Origin = ContextState::Origin;

// Those that may be primary, to be found by device. Needs every shard's lock.
struct ContextList {
  std::vector<Ref> contexts;
  std::atomic<int> recorded{0};  // of every origin; read without a lock
};

void record_context(CUcontext handle, CUdevice device, Origin origin, const CallSite& created) {
  int concurrent = 1;
  DRIVER(cuDeviceGetAttribute)(&concurrent, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, device);
  const bool emulated = concurrent != 0 && settings().emulate_limited_managed;
  const bool limited = concurrent == 0 || emulated;
  if (limited || settings().sync_mode == 1) attention::set(attention::ordering_streams, true);
  if (limited) attention::set(attention::limited_device, true);

  Registry registry;
  Record* record = registry.find_live(Kind::context, handle);
  if (record == nullptr || origin == Origin::created || origin == Origin::green) {
    record = &registry.add(Kind::context, handle, nullptr, created);
    ++process_state<ContextList>().recorded;
    std::vector<Ref>& contexts = process_state<ContextList>().contexts;
    std::erase_if(contexts, [](const Ref& ref) { return ref.get() == nullptr; });
    if (origin <= Origin::primary) contexts.push_back(record->ref());
    record->state = ContextState{device, origin, limited, emulated};
  }
  if (origin == Origin::primary) {
    record->as<ContextState>().origin = origin;
    ++record->as<ContextState>().retains;
  }
}

// The device's primary context, and any context of unknown origin that may be it.
std::vector<Ref> primary_candidates(CUdevice device) {
  std::vector<Ref> found;
  for (const Ref& ref : process_state<ContextList>().contexts) {
    Record* record = ref.get();
    if (record == nullptr) continue;
    if (record->as<ContextState>().device == device) found.push_back(ref);
  }
  return found;
}

// Oldest first.
std::vector<Record*> owned_by(const Record& owner) {
  std::vector<Record*> owned;
  for (Record* each = owner.first_owned; each != nullptr; each = each->next_sibling) {
    owned.push_back(each);
  }
  std::ranges::reverse(owned);
  return owned;
}

void count_closer(Record& context, int step) {
  const bool is_closing = (context.as<ContextState>().closers += step) != 0;
  for (Record* branch = context.first_owned; branch != nullptr; branch = branch->next_sibling) {
    branch->as<BranchState>().is_closing = is_closing;
  }
}

enum class Fate { survived, ended, unknown };

// Brackets a call that may end a context. What is created while the call runs may belong to the
// context's next life, so only older handles are taken for dead.
class Closing {
 public:
  // `certain` says that the call ends the context if it succeeds.
  Closing(Call& call, Ref context, bool certain) : call_(call), context_(context) {
    {
      const Registry registry;
      Record* record = context.get();
      if (record == nullptr) return;
      handle_ = static_cast<CUcontext>(record->handle);
      origin_ = record->as<ContextState>().origin;
      count_closer(*record, 1);
      for (const Record* branch : owned_by(*record)) {
        if (branch->first_owned != nullptr) newest_[branch] = branch->first_owned->generation;
      }
    }
    destroy_shells_in(context);
    cancel_background_waits(handle_);
    if (certain && origin_ != Origin::unknown) capture::prepare_for_context_end(call, handle_);
  }

  void finish(Fate fate) {
    if (handle_ == nullptr) return;
    const bool is_green = origin_ == Origin::green;
    if (fate == Fate::ended && origin_ == Origin::unknown) fate = Fate::unknown;
    if (fate != Fate::survived) {
      capture::context_ended(call_, handle_, fate == Fate::ended, is_green);
      managed::context_ended(handle_);
    }
    // From CUDA 13.1 a green context's streams outlive it, and the host must destroy them.
    const bool takes_streams = !is_green || driver_version() < 13010;
    const Death death = call_.death(is_green ? with_green_context : "with its context");
    Registry registry;
    Record* context = context_.get();
    if (context == nullptr) return;
    count_closer(*context, -1);
    if (fate == Fate::survived) return;

    for (const Record* branch : owned_by(*context)) {
      const std::uint64_t newest = fate == Fate::ended ? newest_[branch] : 0;
      // Oldest first, so that the quarantine keeps the newest.
      for (Record* record : owned_by(*branch)) {
        const bool dies = record->kind == Kind::stream ? takes_streams : !is_green;
        dies && record->generation <= newest ? registry.retire(*record, death)
                                             : registry.forget(*record);
      }
    }
    if (context->as<ContextState>().origin == Origin::primary) return;
    registry.forget(*context);
    --process_state<ContextList>().recorded;
  }

 private:
  Call& call_;
  Ref context_;
  Origin origin_ = Origin::unknown;
  CUcontext handle_ = nullptr;
  std::map<const Record*, std::uint64_t> newest_;  // the generation, in each branch
};

CUresult close_contexts(Call& call, const std::vector<Ref>& contexts, bool certain,
                        absl::FunctionRef<Fate()> fate_on_success) {
  std::vector<Closing> closings;
  closings.reserve(contexts.size());
  for (const Ref& context : contexts) closings.emplace_back(call, context, certain);
  const CUresult result = call.forward();
  if (closings.empty()) return result;
  const Fate fate = result == CUDA_SUCCESS ? fate_on_success() : Fate::survived;
  for (Closing& closing : closings) closing.finish(fate);
  return result;
}

std::vector<Ref> find_context(CUcontext handle) {
  const Registry registry;
  Record* record = registry.find_live(Kind::context, handle);
  return record != nullptr ? std::vector{record->ref()} : std::vector<Ref>{};
}

Fate primary_fate(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  if (DRIVER(cuDevicePrimaryCtxGetState)(device, &flags, &active) != CUDA_SUCCESS) {
    return Fate::unknown;
  }
  return active != 0 ? Fate::survived : Fate::ended;
}

// A retain that overlaps the last release brings the context back before its end can be seen.
struct Retains {
  std::atomic<std::uint64_t> begun{0};
  std::atomic<std::uint64_t> finished{0};
};

// The driver tells the device only of the current context.
void record_if_current(CUcontext context, Origin origin, const CallSite& created) {
  CUdevice device = 0;
  if (context == driver::current_context() && DRIVER(cuCtxGetDevice)(&device) == CUDA_SUCCESS) {
    record_context(context, device, origin, created);
  }
}

StreamFacts facts_of(const Record& branch) {
  return {.known = true,
          .context = static_cast<CUcontext>(branch.handle),
          .device = branch.owner->as<ContextState>()};
}

}  // namespace

bool has_one_context() { return process_state<ContextList>().recorded <= 1; }

int driver_version() {
  int version = 0;
  DRIVER(cuDriverGetVersion)(&version);
  return version;
}

[[gnu::noinline]] void open_branch(CUcontext context, const void* handle) {
  if (Registry().find_live(Kind::context, context) == nullptr) {
    record_if_current(context, Origin::unknown, {});
  }
  Registry registry;
  if (Record* record = registry.find_live(Kind::context, context)) {
    registry.add_branch(*record, handle);
  }
}

StreamFacts facts_of(CUcontext context) {
  return with_branch(context, Kind::context, context, [](Registry&, Record* branch) {
    return branch != nullptr ? facts_of(*branch) : StreamFacts{};
  });
}

StreamFacts facts_of(CUstream stream) {
  if (stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
    return facts_of(driver::current_context());
  }
  const Registry registry(Kind::stream, stream);
  Record* record = registry.find_live(Kind::stream, stream);
  if (record == nullptr) return {};
  StreamFacts facts = facts_of(*record->owner);
  facts.number = record->number;
  facts.created = record->created;
  facts.stream = record->as<StreamState>();
  return facts;
}

std::string stream_name(CUstream stream, std::uint32_t number) {
  if (stream == CU_STREAM_LEGACY) return "the legacy stream";
  if (stream == CU_STREAM_PER_THREAD) return "a per-thread stream";
  return number != 0 ? fmt::format("stream #{}", number) : "an unknown stream";
}

namespace handlers {

CUresult retain_primary_context(Call& call, CUcontext* context, CUdevice device) {
  Retains& retains = process_state<Retains>();
  ++retains.begun;
  const CUresult result = call.forward();
  if (result == CUDA_SUCCESS) record_context(*context, device, Origin::primary, call.site());
  ++retains.finished;
  return result;
}

CUresult release_primary_context(Call& call, CUdevice device) {
  const Retains& retains = process_state<Retains>();
  const std::uint64_t settled_retains = retains.finished;
  std::vector<Ref> contexts;
  {
    Registry registry;
    contexts = primary_candidates(device);
    // The count is a lower bound, since a library may retain the context unseen.
    bool surely_held = false;
    for (const Ref& context : contexts) {
      std::uint32_t& count = context.get()->as<ContextState>().retains;
      if (count > 0) --count;
      surely_held |= count > 0;
    }
    if (surely_held) contexts.clear();
  }
  return close_contexts(call, contexts, false, [&] {
    const Fate fate = primary_fate(device);
    return fate == Fate::survived && retains.begun != settled_retains ? Fate::unknown : fate;
  });
}

CUresult reset_primary_context(Call& call, CUdevice device) {
  std::vector<Ref> contexts;
  {
    Registry registry;
    contexts = primary_candidates(device);
  }
  return close_contexts(call, contexts, true, [] { return Fate::ended; });
}

CUresult create_context(Call& call, CUcontext* context) {
  const CUresult result = call.forward();
  if (result == CUDA_SUCCESS) record_if_current(*context, Origin::created, call.site());
  return result;
}

CUresult destroy_context(Call& call, CUcontext context) {
  return close_contexts(call, find_context(context), true, [] { return Fate::ended; });
}

// The context must be current, and stays so while another cuCtxAttach holds it.
CUresult detach_context(Call& call, CUcontext context) {
  return close_contexts(call, find_context(context), false, [&] {
    return driver::current_context() == context ? Fate::survived : Fate::ended;
  });
}

// A green context and the CUcontext made from it are one address.
CUresult create_green_context(Call& call, CUgreenCtx* context, CUdevResourceDesc, CUdevice device) {
  const CUresult result = call.forward();
  if (result == CUDA_SUCCESS) {
    record_context(reinterpret_cast<CUcontext>(*context), device, Origin::green, call.site());
  }
  return result;
}

// A green context holds the primary one, so its end may be the primary's too.
CUresult destroy_green_context(Call& call, CUgreenCtx context) {
  std::vector<Ref> unheld;
  Ref green;
  CUdevice device = 0;
  {
    Registry registry;
    if (Record* record = registry.find_live(Kind::context, context)) {
      green = record->ref();
      device = record->as<ContextState>().device;
      unheld = primary_candidates(device);
      std::erase_if(unheld, [](Ref ref) { return ref.get()->as<ContextState>().retains > 0; });
    }
  }
  Closing closing(call, green, true);
  const CUresult result = close_contexts(call, unheld, false, [&] { return primary_fate(device); });
  closing.finish(result == CUDA_SUCCESS ? Fate::ended : Fate::survived);
  return result;
}

}  // namespace handlers
}  // namespace cuguard
