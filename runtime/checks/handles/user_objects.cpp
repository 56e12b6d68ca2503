// User objects belong to nobody. The host and graphs hold references to them, and the driver runs
// the destructor, on a thread of its choosing, when the last reference goes.
#include "runtime/checks/handles/lifetime.hpp"

#include <fmt/core.h>
#include <memory>

#include "runtime/state/announcements.hpp"
#include "runtime/state/registry/registry.hpp"
#include "runtime/state/registry/user_object_refs.hpp"

namespace cuguard::handles {
namespace {

[[gnu::flatten]] void retire_user_object(CUuserObject object, const void* data) try {
  const os::KeepLastError keep;
  constexpr const char* circumstance = "with its last reference";
  // A destructor that runs inside the releasing call shares the stack that the call has taken.
  Call* releaser = Call::in_driver();
  const Death death = releaser != nullptr
                          ? death_by(*releaser, circumstance)
                          : Death{CallSite::remember().timed(), "the driver", circumstance};
  Registry registry(Kind::user_object, object);
  Record* record = registry.find_live(Kind::user_object, object);
  if (record != nullptr && record->as<UserObjectState>().data == data)
    registry.retire(*record, death);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the destructor matters more
}

[[gnu::cold, gnu::noinline]] std::unique_ptr<Refusal> refusal_of_release(const Call& call,
                                                                         const Record& object,
                                                                         const std::string& holder,
                                                                         std::uint64_t held,
                                                                         unsigned count) {
  return std::make_unique<Refusal>(
      Refusal{{Check::user_object_over_release,
               fmt::format("{} gives up {} of the references to {}, but {} holds {}",
                           call.entry.name, count, object.name(), holder, held),
               "",
               {{"last given up", object.death.site}, {"created", object.created}}},
              "released",
              CUDA_ERROR_INVALID_VALUE});
}

// A reference count changes before the call, because the call may end the object, and is put back
// if the call fails. `change(object, graph or null, +1 or -1)` runs with the lock held, and may
// give a refusal instead.
template <class Change>
[[gnu::flatten]] CUresult transfer(Call& call, CUuserObject object, CUgraph graph, bool from_host,
                                   Change change) {
  const CallSite now = from_host ? call.site() : CallSite{};
  std::unique_ptr<Refusal> refusal;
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
  const CUresult result = call.proceed();
  if (result != CUDA_SUCCESS) {
    const Registry registry;
    if (Record* record = object_ref.alive()) change(*record, graph_ref.alive(), -1);
  }
  return result;
}

std::unique_ptr<Refusal> take_from_host(const Call& call, Record& object, unsigned count,
                                        std::int64_t sign) {
  std::uint64_t& held = object.as<UserObjectState>().host_references;
  if (sign > 0 && held < count) return refusal_of_release(call, object, "the host", held, count);
  held -= sign * count;
  return nullptr;
}

[[gnu::flatten]] void note_user_object(Call& call, CUuserObject* object, void* data, CUhostFn,
                                       unsigned references) {
  const CallSite& created = call.site();
  Registry registry(Kind::user_object, *object);
  Record& record = registry.add(Kind::user_object, *object, created);
  record.as<UserObjectState>() = {references, data};
  record.death = {};
}

CUresult retain_user_object(Call& call, CUuserObject object, unsigned count) {
  return transfer(call, object, nullptr, false, [&](Record& record, Record*, std::int64_t sign) {
    record.as<UserObjectState>().host_references += sign * count;
    return std::unique_ptr<Refusal>();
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
                    std::unique_ptr<Refusal> refusal;
                    if (moves) refusal = take_from_host(call, record, count, sign);
                    if (holder != nullptr && !refusal)
                      ref_count_of(*holder, record.ref()).count += sign * count;
                    return refusal;
                  });
}

CUresult graph_releases_user_object(Call& call, CUgraph graph, CUuserObject object,
                                    unsigned count) {
  return transfer(
      call, object, graph, false,
      [&](Record& record, Record* holder, std::int64_t sign) -> std::unique_ptr<Refusal> {
        if (holder == nullptr) return nullptr;
        RefCount& held = ref_count_of(*holder, record.ref());
        if (sign > 0 && held.count < count) {
          if (!holder->as<GraphState>().refs_known) return nullptr;
          return refusal_of_release(call, record, holder->name(), held.count, count);
        }
        held.count -= sign * count;
        if (held.count + held.in_unseen_children == 0) {
          holder->user_objects->erase(record.generation);
        }
        return nullptr;
      });
}

}  // namespace

void attend_to_user_objects(const Steps& steps) {
  user_object_ending.subscribe(retire_user_object);
  steps.after<note_user_object, cuUserObjectCreate>();
  steps.around<retain_user_object, cuUserObjectRetain>();
  steps.around<release_user_object, cuUserObjectRelease>();
  steps.around<graph_retains_user_object, cuGraphRetainUserObject>();
  steps.around<graph_releases_user_object, cuGraphReleaseUserObject>();
}

}  // namespace cuguard::handles
