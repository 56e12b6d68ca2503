#include "runtime/calls/user_objects.hpp"

#include <fmt/core.h>
#include <memory>

#include "runtime/calls/dead_handles.hpp"
#include "runtime/driver.hpp"
#include "runtime/gate/gate.hpp"
#include "runtime/registry/holdings.hpp"
#include "runtime/registry/registry.hpp"

namespace cuguard::handlers {
namespace {

// What the driver holds in place of the host's data.
struct Teardown {
  gate::Destructor destructor;
  CallSite created;
  CUuserObject handle = nullptr;
  Ref record;
};

void tear_down(void* data) {
  const std::unique_ptr<Teardown> teardown(static_cast<Teardown*>(data));
  if (thread_holds_lock()) return teardown->destructor.function(teardown->destructor.data);
  try {
    const os::KeepLastError keep;
    // Inline, the call that dropped the last reference has taken this very stack.
    Call* dropper = Call::in_driver();
    const Death death = dropper != nullptr ? dropper->death("with its last reference")
                                           : Death{CallSite::remember().timed(), "the driver",
                                                   "with its last reference"};
    Registry registry(Kind::user_object, teardown->handle);
    if (Record* record = teardown->record.alive()) registry.retire(*record, death);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the destructor matters more
  }
  const Call::HostCode host_code;
  gate::run_destructor(teardown->destructor, teardown->created);
}

[[gnu::cold, gnu::noinline]] Refusal object_to_release(const Call& call, const Record& object,
                                                       const std::string& holder,
                                                       std::uint64_t held, unsigned count) {
  return {{Check::user_object_over_release,
           fmt::format("{} gives up {} of the references to {}, but {} holds {}", call.entry.name,
                       count, object.name(), holder, held),
           "",
           {{"last given up", object.death.site}, {"created", object.created}}},
          "released",
          CUDA_ERROR_INVALID_VALUE};
}

// A reference count changes before the call, because the call may end the object, and is put back
// if the call fails. `change(object, graph or null, +1 or -1)` runs with the lock held, and may
// object instead.
template <class Change>
CUresult transfer(Call& call, CUuserObject object, CUgraph graph, bool from_host, Change change) {
  const CallSite now = from_host ? call.site() : CallSite{};
  std::optional<Refusal> refusal;
  Ref object_ref;
  Ref graph_ref;
  {
    const Registry registry(Kind::user_object, object, graph);
    Record* holder = graph != nullptr ? registry.find_live(Kind::graph, graph) : nullptr;
    if (holder != nullptr) {
      graph_ref = holder->ref();
      holder->as<GraphState>().untouched = false;
    }
    if (Record* record = registry.find_live(Kind::user_object, object)) {
      object_ref = record->ref();
      refusal = change(*record, holder, 1);
      if (from_host && !refusal) record->death.site = now;
    }
  }
  if (refusal) return refuse(call, std::move(*refusal));
  const CUresult result = call.forward();
  if (result != CUDA_SUCCESS) {
    const Registry registry;
    if (Record* record = object_ref.alive()) change(*record, graph_ref.alive(), -1);
  }
  return result;
}

std::optional<Refusal> take_from_host(const Call& call, Record& object, unsigned count,
                                      std::int64_t sign) {
  std::uint64_t& held = object.as<UserObjectState>().host_references;
  if (sign > 0 && held < count) return object_to_release(call, object, "the host", held, count);
  held -= sign * count;
  return std::nullopt;
}

}  // namespace

CUresult create_user_object(Call& call, CUuserObject* object, void*& data, CUhostFn& destructor,
                            unsigned references) {
  if (destructor == nullptr) return call.forward();
  auto teardown = std::make_unique<Teardown>();
  teardown->created = call.site();
  teardown->destructor = gate::admit_destructor(destructor, data);
  data = teardown.get();
  destructor = tear_down;
  if (const CUresult result = call.forward(); result != CUDA_SUCCESS) return result;
  Teardown& held_by_driver = *teardown.release();
  Registry registry(Kind::user_object, *object);
  Record& record = registry.add(Kind::user_object, *object, nullptr, call.site());
  record.as<UserObjectState>().host_references = references;
  record.death = {};
  held_by_driver.handle = *object;
  held_by_driver.record = record.ref();
  return CUDA_SUCCESS;
}

CUresult retain_user_object(Call& call, CUuserObject object, unsigned count) {
  return transfer(call, object, nullptr, false, [&](Record& record, Record*, std::int64_t sign) {
    record.as<UserObjectState>().host_references += sign * count;
    return std::optional<Refusal>();
  });
}

CUresult release_user_object(Call& call, CUuserObject object, unsigned count) {
  return transfer(call, object, nullptr, true, [&](Record& record, Record*, std::int64_t sign) {
    return take_from_host(call, record, count, sign);
  });
}

CUresult graph_retains_user_object(Call& call, CUgraph graph, CUuserObject object, unsigned count,
                                   unsigned flags) {
  const bool moves = (flags & CU_GRAPH_USER_OBJECT_MOVE) != 0;
  return transfer(call, object, graph, moves,
                  [&](Record& record, Record* holder, std::int64_t sign) {
                    std::optional<Refusal> refusal;
                    if (moves) refusal = take_from_host(call, record, count, sign);
                    if (holder != nullptr && !refusal)
                      holding_of(*holder, record.ref()).count += sign * count;
                    return refusal;
                  });
}

CUresult graph_releases_user_object(Call& call, CUgraph graph, CUuserObject object,
                                    unsigned count) {
  return transfer(call, object, graph, false,
                  [&](Record& record, Record* holder, std::int64_t sign) -> std::optional<Refusal> {
                    if (holder == nullptr) return std::nullopt;
                    Holding& holding = holding_of(*holder, record.ref());
                    if (sign > 0 && holding.count < count) {
                      if (!holder->as<GraphState>().holdings_known) return std::nullopt;
                      return object_to_release(call, record, holder->name(), holding.count, count);
                    }
                    holding.count -= sign * count;
                    if (holding.count + holding.in_unseen_children == 0) {
                      holder->holdings->erase(record.generation);
                    }
                    return std::nullopt;
                  });
}

}  // namespace cuguard::handlers
