#include "user_object.hpp"

#include <algorithm>
#include <climits>

#include "api.hpp"
#include "graph.hpp"
#include "pool.hpp"
#include "queue.hpp"

namespace fake {
namespace {

struct UserObject {
  HostFunction destructor;
  std::int64_t count;
};

auto& user_objects = *new Pool<UserObject, CUuserObject>;

void require_count(CUuserObject handle, unsigned count) {
  require(handle && count > 0 && count <= INT_MAX);
}

// A count that steps over zero never runs the destructor. A dead handle changes nothing, unless a
// newcomer has its address.
void change_count(CUuserObject handle, std::int64_t change) {
  UserObject* object = user_objects.find(handle);
  if (!object) return;
  object->count += change;
  if (object->count != 0 || change > 0) return;
  const HostFunction destructor = object->destructor;
  user_objects.destroy(*object);
  if (Call* call = this_thread().call) {
    call->destructors.push_back(destructor);
  } else {
    destructor.run_unlocked();
  }
}

}  // namespace

void References::release_all() {
  if (held_.empty()) return;
  const auto job = [held = std::exchange(held_, {})] {
    for (const auto& [object, count] : held) change_count(object, -count);
  };
  if (launched_on) {
    run_on_callback_thread(*launched_on, job);
  } else {
    job();
  }
}

void References::adopt(CUuserObject object, std::int64_t count) {
  held_.emplace_back(object, count);
}

void References::copy_from(const References& other) {
  for (const auto& [object, count] : other.held_) {
    change_count(object, count);
    adopt(object, count);
  }
}

void References::release(CUuserObject object, std::int64_t count) {
  std::int64_t released = 0;
  for (auto& [held, held_count] : held_) {
    const std::int64_t taken = held == object ? std::min(held_count, count - released) : 0;
    held_count -= taken;
    released += taken;
  }
  std::erase_if(held_, [](const auto& held) { return held.second == 0; });
  if (released > 0) change_count(object, -released);
}

void api::cuUserObjectCreate(CUuserObject* out, void* data, CUhostFn destructor, unsigned count,
                             unsigned flags) {
  require(out && destructor && count > 0 && count <= INT_MAX);
  require(flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  UserObject& object = user_objects.create();
  object = {{destructor, data}, count};
  *out = user_objects.handle(object);
}

void api::cuUserObjectRetain(CUuserObject handle, unsigned count) {
  require_count(handle, count);
  change_count(handle, count);
}

void api::cuUserObjectRelease(CUuserObject handle, unsigned count) {
  require_count(handle, count);
  change_count(handle, -std::int64_t{count});
}

void api::cuGraphRetainUserObject(CUgraph graph, CUuserObject handle, unsigned count,
                                  unsigned flags) {
  require_count(handle, count);
  require(flags <= CU_GRAPH_USER_OBJECT_MOVE);
  graph_of(graph).references.adopt(handle, count);
  if (flags != CU_GRAPH_USER_OBJECT_MOVE) change_count(handle, count);
}

void api::cuGraphReleaseUserObject(CUgraph graph, CUuserObject handle, unsigned count) {
  require_count(handle, count);
  graph_of(graph).references.release(handle, count);
}

}  // namespace fake
