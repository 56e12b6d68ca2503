#include "runtime/state/contexts.hpp"

#include <absl/cleanup/cleanup.h>
#include <fmt/core.h>
#include <list>
#include <map>
#include <tuple>

#include "runtime/driver/own_calls.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/registry/dead_handle.hpp"
#include "runtime/state/registry/placeholders.hpp"

namespace cuguard {
namespace {

using Type = Context::Type;

struct Contexts : std::map<CUcontext, Context> {
  std::uint64_t last_serial = 0;
};

// These are read without the lock.
struct ContextCounts {
  // Calls that may end a context, by a hash of it. A collision only costs a few placeholders.
  std::array<std::atomic<int>, 256> ending{};
  std::atomic<std::uint64_t> forgotten{0};
  // A retain that overlaps the last release brings the context back before its end can be seen.
  std::atomic<std::uint64_t> retains_begun{0};
  std::atomic<std::uint64_t> retains_finished{0};
};

std::atomic<int>& calls_ending(CUcontext context) {
  return process_state<ContextCounts>().ending[hash_address(context) >> 56];
}

void record_context(CUcontext handle, CUdevice device, Type type, const CallSite& created) {
  int concurrent = 1;
  DRIVER(cuDeviceGetAttribute)(&concurrent, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, device);
  const bool emulated = concurrent != 0 && settings().emulate_limited_managed;
  const bool limited = concurrent == 0 || emulated;
  if (limited || settings().sync_mode == 1) slow_path::set(slow_path::ordering_streams, true);
  if (limited) slow_path::set(slow_path::limited_device, true);

  const Locked<Contexts> contexts;
  Context& context = (*contexts)[handle];
  const bool is_new = context.handle == nullptr || type == Type::created || type == Type::green;
  if (is_new) context = {handle, ++contexts->last_serial, device, type, limited, emulated};
  // The handle's record ends with the context that it stands for. A primary context comes back to
  // life at the same address; one that is merely found current may be the dead one.
  Registry registry(Kind::context, handle);
  const Record* record = registry.find(Kind::context, handle);
  if (record == nullptr || (type != Type::unknown && (is_new || record->life == Life::dead))) {
    registry.add(Kind::context, handle, created, handle);
  }
  if (type == Type::primary) {
    context.type = type;
    ++context.retains;
  }
}

// The driver tells the device only of the current context.
void record_if_current(CUcontext context, Type type, const CallSite& created) {
  CUdevice device = 0;
  if (context == driver::current_context() && DRIVER(cuCtxGetDevice)(&device) == CUDA_SUCCESS) {
    record_context(context, device, type, created);
  }
}

// Copies of the contexts for which `selects`, which may change them, returns true.
std::vector<Context> select_contexts(absl::FunctionRef<bool(Context&)> selects) {
  std::vector<Context> selected;
  const Locked<Contexts> contexts;
  for (auto& [handle, context] : *contexts) {
    if (selects(context)) selected.push_back(context);
  }
  return selected;
}

std::optional<Context> recorded_context(CUcontext handle) {
  const Locked<Contexts> contexts;
  const auto found = contexts->find(handle);
  return found != contexts->end() ? std::optional(found->second) : std::nullopt;
}

bool may_be_primary_of(CUdevice device, const Context& context) {
  return context.device == device && context.type <= Type::primary;
}

enum class Fate { survived, ended, unknown };

// Brackets a call that may end a context. What is created while the call runs may belong to the
// context's next life, so only older handles are taken for dead.
class PossibleEnd {
 public:
  // `certain` says that the call ends the context if it succeeds.
  PossibleEnd(Call& call, const Context& context, bool certain) : call_(call), context_(context) {
    ++calls_ending(context.handle);
    older_handles_ = Registry().handles_of(context.handle);
    destroy_placeholders_in(context.handle);
    context_ending.announce(call, as_end(certain));
  }
  ~PossibleEnd() { --calls_ending(context_.handle); }
  PossibleEnd(const PossibleEnd&) = delete;
  PossibleEnd& operator=(const PossibleEnd&) = delete;

  void finish(Fate fate) {
    if (fate == Fate::survived) return;
    const ContextEnd end = as_end(fate == Fate::ended);
    context_ended.announce(call_, end);
    retire_handles(end);
    const Locked<Contexts> contexts;
    const auto found = contexts->find(context_.handle);
    // Another thread may have been given the address for a new context by now.
    if (found == contexts->end() || found->second.serial != context_.serial) return;
    Registry registry;
    for (const Ref& newer : registry.handles_of(context_.handle)) {
      if (Record* record = newer.get()) registry.forget(*record);
    }
    if (found->second.type == Type::primary) return;
    contexts->erase(found);
    ++process_state<ContextCounts>().forgotten;
  }

 private:
  ContextEnd as_end(bool certain) const {
    return {context_.handle, context_.type == Type::green,
            certain && context_.type != Type::unknown};
  }

  void retire_handles(const ContextEnd& end) {
    // From CUDA 13.1 a green context's streams outlive it, and the host must destroy them.
    const bool takes_streams = !end.is_green || driver::version() < 13010;
    const Death death = death_by(call_, end.is_green ? with_green_context : with_context);
    Registry registry;
    for (const Ref& handle : older_handles_) {
      Record* record = handle.alive();
      if (record == nullptr) continue;
      if (record->kind == Kind::context && end.is_certain) {
        registry.retire(*record, {death.site, death.call});
        continue;
      }
      const bool dies =
          end.is_certain && (record->kind == Kind::stream ? takes_streams : !end.is_green);
      dies ? registry.retire(*record, death) : registry.forget(*record);
    }
  }

  Call& call_;
  Context context_;
  std::vector<Ref> older_handles_;
};

CUresult end_contexts(Call& call, const std::vector<Context>& contexts, bool certain,
                      absl::FunctionRef<Fate()> fate_on_success) {
  std::list<PossibleEnd> ends;
  for (const Context& context : contexts) ends.emplace_back(call, context, certain);
  const CUresult result = call.proceed();
  if (ends.empty() || result != CUDA_SUCCESS) return result;
  const Fate fate = fate_on_success();
  for (PossibleEnd& end : ends) end.finish(fate);
  return result;
}

Fate primary_fate(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  if (DRIVER(cuDevicePrimaryCtxGetState)(device, &flags, &active) != CUDA_SUCCESS) {
    return Fate::unknown;
  }
  return active != 0 ? Fate::survived : Fate::ended;
}

CUresult retain_primary(Call& call, CUcontext* context, CUdevice device) {
  ContextCounts& counts = process_state<ContextCounts>();
  ++counts.retains_begun;
  const absl::Cleanup finish = [&] { ++counts.retains_finished; };
  const CUresult result = call.proceed();
  if (result == CUDA_SUCCESS) record_context(*context, device, Type::primary, call.site());
  return result;
}

CUresult release_primary(Call& call, CUdevice device) {
  const ContextCounts& counts = process_state<ContextCounts>();
  const std::uint64_t earlier_retains = counts.retains_finished;
  bool surely_held = false;
  std::vector<Context> contexts = select_contexts([&](Context& context) {
    if (!may_be_primary_of(device, context)) return false;
    if (context.retains > 0) --context.retains;
    surely_held |= context.retains > 0;
    return true;
  });
  if (surely_held) contexts.clear();
  return end_contexts(call, contexts, false, [&] {
    const Fate fate = primary_fate(device);
    return fate == Fate::survived && counts.retains_begun != earlier_retains ? Fate::unknown : fate;
  });
}

CUresult reset_primary(Call& call, CUdevice device) {
  const auto contexts =
      select_contexts([&](Context& each) { return may_be_primary_of(device, each); });
  return end_contexts(call, contexts, true, [] { return Fate::ended; });
}

void note_created(Call& call, CUcontext* context) {
  record_if_current(*context, Type::created, call.site());
}

CUresult destroy(Call& call, CUcontext handle) {
  const std::optional<Context> context = recorded_context(handle);
  return context ? end_contexts(call, {*context}, true, [] { return Fate::ended; })
                 : call.proceed();
}

// The context must be current, and stays so while another cuCtxAttach holds it.
CUresult detach(Call& call, CUcontext handle) {
  const std::optional<Context> context = recorded_context(handle);
  if (!context) return call.proceed();
  return end_contexts(call, {*context}, false, [&] {
    return driver::current_context() == handle ? Fate::survived : Fate::ended;
  });
}

// A green context and the CUcontext made from it are one address.
void note_green(Call& call, CUgreenCtx* context, CUdevResourceDesc, CUdevice device) {
  record_context(reinterpret_cast<CUcontext>(*context), device, Type::green, call.site());
}

// A green context holds the primary one, so its end may be the primary's too.
CUresult destroy_green(Call& call, CUgreenCtx handle) {
  const std::optional<Context> green = recorded_context(reinterpret_cast<CUcontext>(handle));
  if (!green) return call.proceed();
  const auto unheld = select_contexts(
      [&](Context& each) { return may_be_primary_of(green->device, each) && each.retains == 0; });
  PossibleEnd end(call, *green, true);
  const CUresult result =
      end_contexts(call, unheld, false, [&] { return primary_fate(green->device); });
  end.finish(result == CUDA_SUCCESS ? Fate::ended : Fate::survived);
  return result;
}

}  // namespace

[[gnu::noinline]] std::optional<Context> find_context(CUcontext handle) {
  if (handle == nullptr) return std::nullopt;
  if (const std::optional<Context> context = recorded_context(handle)) return context;
  record_if_current(handle, Type::unknown, {});
  return recorded_context(handle);
}

bool is_known_context(CUcontext handle) {
  // A forked child has counts of its own, and knows none of its parent's contexts.
  const ContextCounts* counts = &process_state<ContextCounts>();
  static constinit thread_local std::tuple<CUcontext, const ContextCounts*, std::uint64_t>
      last_known;
  const std::tuple asked(handle, counts, counts->forgotten.load(std::memory_order_relaxed));
  if (asked != last_known && find_context(handle)) last_known = asked;
  return handle != nullptr && asked == last_known;
}

bool has_one_context() { return Locked<Contexts>()->size() <= 1; }

CUcontext current_owning_context() {
  const std::optional<Context> current = find_context(driver::current_context());
  if (!current) return nullptr;
  if (current->type != Type::green) return current->handle;
  const auto primary = select_contexts(
      [&](Context& each) { return each.type == Type::primary && each.device == current->device; });
  return primary.empty() ? nullptr : primary[0].handle;
}

bool may_be_ending(CUcontext context) { return calls_ending(context) != 0; }

StreamFacts facts_of(CUstream stream) {
  StreamFacts facts;
  CUcontext context = nullptr;
  if (is_default_stream(stream)) {
    context = driver::current_context();
  } else if (const Registry registry(Kind::stream, stream);
             Record* record = registry.find_live(Kind::stream, stream)) {
    facts = {record->number, record->created, record->as<StreamState>().blocking};
    context = record->context;
  }
  facts.context = find_context(context).value_or(Context{});
  return facts;
}

std::string stream_name(CUstream stream, std::uint32_t number) {
  if (stream == CU_STREAM_LEGACY) return "the legacy stream";
  if (stream == CU_STREAM_PER_THREAD) return "a per-thread stream";
  return number != 0 ? fmt::format("stream #{}", number) : "an unknown stream";
}

void track_contexts(const Steps& steps) {
  steps.around<retain_primary, cuDevicePrimaryCtxRetain>();
  steps.around<release_primary, cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2>();
  steps.around<reset_primary, cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2>();
  steps.after<note_created>(with_effect<Effect::create_context>);
  steps.around<destroy, cuCtxDestroy, cuCtxDestroy_v2>();
  steps.around<detach, cuCtxDetach>();
  steps.after<note_green, cuGreenCtxCreate>();
  steps.around<destroy_green, cuGreenCtxDestroy>();
}

}  // namespace cuguard
