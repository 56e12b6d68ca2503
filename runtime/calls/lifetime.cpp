#include "runtime/calls/lifetime.hpp"

#include <cstdlib>
#include <thread>

#include "runtime/calls/contexts.hpp"
#include "runtime/calls/dead_handles.hpp"
#include "runtime/calls/reservation.hpp"
#include "runtime/driver.hpp"
#include "runtime/gate/gate.hpp"
#include "runtime/tracker.hpp"

namespace cuguard {
namespace {

// A shell must be destroyed before its context is, or never.
bool can_hold_shell(Record* context) {
  return protecting() && (context == nullptr || context->as<ContextState>().closers == 0);
}

void destroy(const Shell& shell) {
  const auto [kind, handle, is_block] = shell;
  if (is_block) return std::free(handle);
  if (kind == Kind::event) DRIVER(cuEventDestroy_v2)(static_cast<CUevent>(handle));
  if (kind == Kind::graph) DRIVER(cuGraphDestroy)(static_cast<CUgraph>(handle));
}

// Events that have left the registry and not yet reached the driver.
struct ShellsInTransit {
  std::atomic<int> count{0};
};

// Takes the first with the lock held, and destroys all when it goes out of scope after the lock.
class ExpiredShells {
 public:
  ExpiredShells() = default;
  ExpiredShells(const ExpiredShells&) = delete;
  ExpiredShells& operator=(const ExpiredShells&) = delete;

  void take_from(Registry& registry) {
    // The driver destroys no graph for a callback.
    shell_ = registry.take_expired_shell(gate::running_callback == nullptr);
    has_more_ = registry.has_expired_shells();
    if (is_in_context()) ++process_state<ShellsInTransit>().count;
  }

  ~ExpiredShells() {
    while (shell_.handle != nullptr) {
      destroy(shell_);
      if (is_in_context()) --process_state<ShellsInTransit>().count;
      if (!has_more_) return;
      take_from(Locked<Tracker>()->registry);
    }
  }

 private:
  bool is_in_context() const { return shell_.handle != nullptr && shell_.kind == Kind::event; }

  Shell shell_;
  bool has_more_ = false;
};

// For a stream or a graph: leaves the block of memory that was its handle as its shell.
CUresult destroy_keeping_block(Kind kind, void* handle, absl::FunctionRef<CUresult()> destroy) {
  static constinit Reserver streams;
  static constinit Reserver graphs;
  CUresult result = CUDA_SUCCESS;
  const bool reserved = (kind == Kind::stream ? streams : graphs).destroy_and_reserve(handle, [&] {
    return (result = destroy()) == CUDA_SUCCESS;
  });
  if (reserved && !Locked<Tracker>()->registry.keep_block(kind, handle)) std::free(handle);
  return result;
}

}  // namespace

CUresult create_handle(Call& call, Kind kind, void** out, CUcontext context,
                       Initializer initialize) {
  // Setting aside always uses up a quarantined address, except when a stream's cannot be reserved.
  constexpr int most_failed_reservations = 4;
  for (int failed_reservations = 0;;) {
    if (const CUresult result = call.forward(); result != CUDA_SUCCESS) return result;
    const Moment& created = call.moment();
    const auto record_newcomer = [&](Registry& registry, Record* owner) {
      const bool is_orphan = owner == nullptr && kind != Kind::graph;
      if (kind == Kind::stream) {
        if (protecting() && failed_reservations < most_failed_reservations &&
            registry.is_quarantined(kind, *out))
          return false;
      } else if (!is_orphan && can_hold_shell(owner) &&
                 registry.set_aside(kind, *out, owner != nullptr ? owner->ref() : Ref{})) {
        return false;
      }
      Record& record = registry.add(kind, *out, owner, created);
      initialize(record);
      if (is_orphan) registry.forget(record);
      return true;
    };
    if (with_context(context, record_newcomer)) return CUDA_SUCCESS;
    if (kind != Kind::stream) continue;
    destroy_keeping_block(kind, *out,
                          [&] { return DRIVER(cuStreamDestroy_v2)(static_cast<CUstream>(*out)); });
    const Locked<Tracker> tracker;
    const Record* older = tracker->registry.find(kind, *out);
    if (older == nullptr || !older->has_shell) ++failed_reservations;
  }
}

CUresult destroy_handle(Call& call, Kind kind, void* handle,
                        absl::FunctionRef<bool(Record&)> may_be_shell) {
  const Death death = call.death();
  std::optional<Objection> objection;
  Ref retiring;
  ExpiredShells expired;
  bool kept = false;
  {
    const Locked<Tracker> tracker;
    Registry& registry = tracker->registry;
    if (Record* record = registry.find(kind, handle); record == nullptr) {
      // Unknown, so the driver's to judge.
    } else if (record->life != Life::live) {
      // Another thread has got there since the handles were checked.
      if (is_certainly_gone(*record) && record->death.circumstance == nullptr) {
        objection = object_to_dead(call, *record);
      }
    } else if (Record* context = record->owner; may_be_shell(*record) && can_hold_shell(context)) {
      registry.retire(*record, death);
      Registry::keep_shell(*record, context != nullptr ? context->ref() : Ref{});
      expired.take_from(registry);
      kept = true;
    } else {
      retiring = registry.begin_retirement(*record, death);
    }
  }
  if (objection) return refuse(call, std::move(*objection));
  if (kept) return CUDA_SUCCESS;
  const auto forward = [&] { return call.forward(); };
  const bool reserves =
      (kind == Kind::stream || kind == Kind::graph) && retiring.record != nullptr && protecting();
  const CUresult result = reserves ? destroy_keeping_block(kind, handle, forward) : forward();
  settle_retirement(retiring, result == CUDA_SUCCESS);
  return result;
}

void settle_retirement(Ref retiring, bool freed) {
  if (retiring.record == nullptr) return;
  ExpiredShells expired;
  const Locked<Tracker> tracker;
  freed ? tracker->registry.finish_retirement(retiring)
        : tracker->registry.cancel_retirement(retiring);
  expired.take_from(tracker->registry);
}

bool is_quarantined(CUgraph graph) {
  return Locked<Tracker>()->registry.is_quarantined(Kind::graph, graph);
}

bool set_graph_aside(CUgraph graph) {
  const bool kept = Locked<Tracker>()->registry.set_aside(Kind::graph, graph, {});
  if (!kept) DRIVER(cuGraphDestroy)(graph);
  return kept;
}

void destroy_shells_before_context_ends(const std::vector<Shell>& shells) {
  for (const Shell& shell : shells) destroy(shell);
  while (process_state<ShellsInTransit>().count != 0) std::this_thread::yield();
}

}  // namespace cuguard
