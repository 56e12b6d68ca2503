#include "runtime/checks/handles/lifetime.hpp"

#include <cstdlib>

#include "runtime/checks/handles/handles.hpp"
#include "runtime/checks/handles/reservation.hpp"
#include "runtime/driver/sticky_errors.hpp"
#include "runtime/state/contexts.hpp"
#include "runtime/state/registry/placeholders.hpp"

namespace cuguard::handles {
namespace {

// An event that is a placeholder must be destroyed before its context is.
bool can_keep_placeholder(Kind kind, CUcontext context) {
  return has_quarantine(kind) && (kind == Kind::graph || !may_be_ending(context));
}

// Whether the block of memory that was the handle is now ours.
bool destroy_and_reserve(Kind kind, void* handle, absl::FunctionRef<bool()> destroy) {
  static constinit std::array<Reserver, quarantined_kind_count> reservers;
  return reservers[static_cast<std::size_t>(kind)].destroy_and_reserve(handle, destroy);
}

void keep_block(Registry& registry, Kind kind, void* block) {
  Record* record = registry.find_quarantined(kind, block);
  if (record == nullptr) return std::free(block);
  record->state = PlaceholderState{.is_block = true};
}

// For a stream or an event. Returns whether its address is taken now.
[[gnu::noinline]] bool trade_for_block(Kind kind, void* newcomer) {
  const auto destroy = [&] { return destroy_object(kind, newcomer) == CUDA_SUCCESS; };
  if (!destroy_and_reserve(kind, newcomer, destroy)) return false;
  Registry registry(kind, newcomer);
  keep_block(registry, kind, newcomer);
  return true;
}

CUresult destroy_in_driver(Call& call, Kind kind, void* handle, Ref retiring) {
  CUresult result = CUDA_SUCCESS;
  const auto destroy = [&] { return (result = call.proceed()) == CUDA_SUCCESS; };
  const bool reserves = has_quarantine(kind);
  const bool reserved = reserves && destroy_and_reserve(kind, handle, destroy);
  if (!reserves) destroy();
  ExpiredPlaceholders expired;
  Registry registry(kind, handle);
  settle_retirement(registry, retiring, result == CUDA_SUCCESS, expired);
  if (reserved) keep_block(registry, kind, handle);
  return result;
}

// Whether a context has a sticky error, which cuEventDestroy would return. The destroy of an older
// event in that context shows it. Without one, cuStreamIsCapturing, which harms no capture, shows
// it for the current context, which is nearly always the same.
bool context_may_have_failed(std::optional<CUresult> older_destroy) {
  CUstreamCaptureStatus status{};
  const CUresult health =
      older_destroy ? *older_destroy : DRIVER(cuStreamIsCapturing)(CU_STREAM_LEGACY, &status);
  return is_sticky(health) || health == CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

// Takes back an event that was kept as its own placeholder: only a real destroy gives its context's
// error.
[[gnu::cold, gnu::noinline]] CUresult destroy_after_all(Call& call, void* event, Ref kept) {
  Ref retiring;
  {
    Registry registry(Kind::event, event);
    Record* placeholder = kept.get();
    if (placeholder == nullptr || !placeholder->has_placeholder()) return CUDA_SUCCESS;
    const auto [number, death] = std::pair(placeholder->number, placeholder->death);
    Record& record = registry.add(Kind::event, event, CallSite(placeholder->created),
                                  placeholder->as<PlaceholderState>().context);
    record.number = number;
    retiring = registry.begin_retirement(record, death);
  }
  return destroy_in_driver(call, Kind::event, event, retiring);
}

}  // namespace

void attend(const Steps& steps) {
  attend_to_nodes(steps);
  attend_to_graphs(steps);
  attend_to_streams_and_events(steps);
  attend_to_user_objects(steps);
  attend_to_resources(steps);
  attend_to_physical_allocations(steps);
}

[[gnu::flatten]] CUresult create_handle(Call& call, Kind kind, void** out, CUcontext context,
                                        bool may_be_placeholder,
                                        absl::FunctionRef<void(Record&)> initialize) {
  // Creates again while the driver gives a quarantined address. Keeping the object as a placeholder
  // always makes progress. Taking its heap block can fail, so those tries are counted.
  for (int reservations_left = 4;;) {
    if (const CUresult result = call.proceed(); result != CUDA_SUCCESS) return result;
    void* handle = *out;
    const CallSite& created = call.site();
    // The end of an unknown context would go unseen, and leave a record that seems alive.
    const bool is_trackable = kind == Kind::graph || is_known_context(context);
    {
      Registry registry(kind, handle);
      Record* older = registry.find_quarantined(kind, handle);
      if (older != nullptr && may_be_placeholder && is_trackable &&
          can_keep_placeholder(kind, context)) {
        older->state = PlaceholderState{.context = context};
        continue;
      }
      if (older == nullptr || may_be_placeholder || reservations_left == 0) {
        Record& record = registry.add(kind, handle, created, context);
        is_trackable ? initialize(record) : registry.forget(record);
        return CUDA_SUCCESS;
      }
    }
    if (!trade_for_block(kind, handle)) --reservations_left;
  }
}

[[gnu::flatten]] CUresult destroy_handle(Call& call, Kind kind, void* handle,
                                         absl::FunctionRef<bool(Record&)> may_be_placeholder) {
  const Death death = death_by(call);
  std::unique_ptr<Refusal> refusal;  // GCC would clear all of an optional one, which is slow
  Ref retiring;
  Ref kept;
  CUcontext context = nullptr;
  ExpiredPlaceholders expired;
  {
    Registry registry(kind, handle);
    if (Record* record = registry.find(kind, handle); record == nullptr) {
      // Unknown, so the driver's to judge.
    } else if (record->life != Life::live) {
      // Another thread has got there since the handles were checked.
      if (is_refused_when_dead(kind) && is_certainly_gone(*record) &&
          record->death.circumstance == nullptr) {
        refusal = std::make_unique<Refusal>(refusal_of_dead(call, *record));
      }
    } else if (may_be_placeholder(*record) && can_keep_placeholder(kind, record->context)) {
      context = record->context;
      registry.retire(*record, death);
      record->state = PlaceholderState{.context = context};
      expired.take_from(registry.shard_of(*record));
      kept = record->ref();
    } else {
      retiring = registry.begin_retirement(*record, death);
    }
  }
  if (kept.record != nullptr) {
    const bool may_fail =
        kind == Kind::event && context_may_have_failed(expired.destroy_one_in(context));
    return may_fail ? destroy_after_all(call, handle, kept) : CUDA_SUCCESS;
  }
  if (refusal) return refuse(call, std::move(*refusal));
  return retiring.record != nullptr ? destroy_in_driver(call, kind, handle, retiring)
                                    : call.proceed();
}

}  // namespace cuguard::handles
