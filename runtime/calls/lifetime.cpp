#include "runtime/calls/lifetime.hpp"

#include <cstdlib>

#include "runtime/calls/contexts.hpp"
#include "runtime/calls/dead_handles.hpp"
#include "runtime/calls/reservation.hpp"
#include "runtime/calls/shells.hpp"
#include "runtime/driver.hpp"

namespace cuguard {
namespace {

// A shell must be destroyed before its context is, or never.
bool can_hold_shell(Record* branch) {
  return protecting() && (branch == nullptr || !branch->as<BranchState>().is_closing);
}

// Whether the block of memory that was the handle is now ours.
bool destroy_and_reserve(Kind kind, void* handle, absl::FunctionRef<bool()> destroy) {
  static constinit std::array<Reserver, quarantined_kind_count> reservers;
  return reservers[static_cast<std::size_t>(kind)].destroy_and_reserve(handle, destroy);
}

void keep_block(Registry& registry, Kind kind, void* block) {
  Record* record = registry.find_quarantined(kind, block);
  if (record == nullptr) return std::free(block);
  record->state = ShellState{.is_block = true};
}

// For a stream or an event. Returns whether its address is taken now.
[[gnu::noinline]] bool trade_for_block(Kind kind, void* newcomer) {
  const auto destroy = [&] { return destroy_object(kind, newcomer) == CUDA_SUCCESS; };
  if (!destroy_and_reserve(kind, newcomer, destroy)) return false;
  Registry registry(kind, newcomer);
  keep_block(registry, kind, newcomer);
  return true;
}

void settle(Registry& registry, Ref retiring, bool freed, ExpiredShells& expired) {
  const Record* record = retiring.get();
  if (record == nullptr) return;
  Shard& shard = registry.shard_of(*record);
  freed ? registry.finish_retirement(retiring) : registry.cancel_retirement(retiring);
  expired.take_from(shard);
}

CUresult destroy_in_driver(Call& call, Kind kind, void* handle, Ref retiring) {
  CUresult result = CUDA_SUCCESS;
  const auto destroy = [&] { return (result = call.forward()) == CUDA_SUCCESS; };
  const bool reserves = has_quarantine(kind) && protecting();
  const bool reserved = reserves && destroy_and_reserve(kind, handle, destroy);
  if (!reserves) destroy();
  ExpiredShells expired;
  Registry registry(kind, handle);
  settle(registry, retiring, result == CUDA_SUCCESS, expired);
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
  return (health >= CUDA_ERROR_ILLEGAL_ADDRESS && health < CUDA_ERROR_NOT_PERMITTED) ||
         health == CUDA_ERROR_CONTAINED || health == CUDA_ERROR_MPS_CLIENT_TERMINATED ||
         health == CUDA_ERROR_EXTERNAL_DEVICE;
}

// Takes back an event that was kept as its own shell: only a real destroy gives its context's
// error.
[[gnu::cold, gnu::noinline]] CUresult destroy_after_all(Call& call, void* event, Ref kept,
                                                        Ref branch) {
  Ref retiring;
  {
    Registry registry;
    const Record* shell = kept.get();
    if (shell == nullptr || !shell->has_shell() || branch.get() == nullptr) return CUDA_SUCCESS;
    const auto [number, death] = std::pair(shell->number, shell->death);
    Record& record = registry.add(Kind::event, event, branch.get(), CallSite(shell->created));
    record.number = number;
    retiring = registry.begin_retirement(record, death);
  }
  return destroy_in_driver(call, Kind::event, event, retiring);
}

}  // namespace

CUresult create_handle(Call& call, Kind kind, void** out, CUcontext context, bool may_be_shell,
                       Initializer initialize) {
  // Setting aside always uses up a quarantined address, but a heap block may not be had.
  constexpr int most_failed_reservations = 4;
  for (int failed_reservations = 0;;) {
    if (const CUresult result = call.forward(); result != CUDA_SUCCESS) return result;
    void* handle = *out;
    const CallSite& created = call.site();
    const auto record_newcomer = [&](Registry& registry, Record* branch) {
      const bool is_orphan = branch == nullptr && kind != Kind::graph;
      if (Record* older = registry.find_quarantined(kind, handle)) [[unlikely]] {
        if (!may_be_shell) {
          if (protecting() && failed_reservations < most_failed_reservations) return false;
        } else if (!is_orphan && can_hold_shell(branch)) {
          older->state = ShellState{.branch = branch};
          return false;
        }
      }
      Record& record = registry.add(kind, handle, branch, created);
      initialize(record);
      if (is_orphan) registry.forget(record);
      return true;
    };
    if (with_branch(context, kind, handle, record_newcomer)) return CUDA_SUCCESS;
    if (!may_be_shell && !trade_for_block(kind, handle)) ++failed_reservations;
  }
}

CUresult destroy_handle(Call& call, Kind kind, void* handle,
                        absl::FunctionRef<bool(Record&)> may_be_shell) {
  const Death death = call.death();
  std::optional<Refusal> refusal;
  Ref retiring;
  Ref kept;
  Ref kept_in;
  ExpiredShells expired;
  {
    Registry registry(kind, handle);
    if (Record* record = registry.find(kind, handle); record == nullptr) {
      // Unknown, so the driver's to judge.
    } else if (record->life != Life::live) {
      // Another thread has got there since the handles were checked.
      if (is_certainly_gone(*record) && record->death.circumstance == nullptr) {
        refusal = object_to_dead(call, *record);
      }
    } else if (Record* branch = record->owner; may_be_shell(*record) && can_hold_shell(branch)) {
      registry.retire(*record, death);
      record->state = ShellState{.branch = branch};
      expired.take_from(registry.shard_of(*record));
      kept = record->ref();
      if (branch != nullptr) kept_in = branch->ref();
    } else {
      retiring = registry.begin_retirement(*record, death);
    }
  }
  if (kept.record != nullptr) {
    const bool may_fail =
        kind == Kind::event && context_may_have_failed(expired.destroy_first_if_in(kept_in.record));
    return may_fail ? destroy_after_all(call, handle, kept, kept_in) : CUDA_SUCCESS;
  }
  if (refusal) return refuse(call, std::move(*refusal));
  if (retiring.record == nullptr) return call.forward();
  return destroy_in_driver(call, kind, handle, retiring);
}

void settle_retirement(Ref retiring, bool freed) {
  if (retiring.record == nullptr) return;
  ExpiredShells expired;
  Registry registry;
  settle(registry, retiring, freed, expired);
}

bool is_quarantined(CUgraph graph) {
  return Registry(Kind::graph, graph).find_quarantined(Kind::graph, graph) != nullptr;
}

bool set_graph_aside(CUgraph graph) {
  {
    Registry registry(Kind::graph, graph);
    if (Record* older = registry.find_quarantined(Kind::graph, graph)) {
      older->state = ShellState{};
      return true;
    }
  }
  DRIVER(cuGraphDestroy)(graph);
  return false;
}

}  // namespace cuguard
