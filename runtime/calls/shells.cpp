#include "runtime/calls/shells.hpp"

#include <cstdlib>
#include <thread>

#include "runtime/driver.hpp"
#include "runtime/gate/gate.hpp"

namespace cuguard {
namespace {

void destroy(const Shell& shell) {
  const auto [kind, handle, is_block] = shell;
  if (is_block) return std::free(handle);
  if (kind == Kind::event) DRIVER(cuEventDestroy_v2)(static_cast<CUevent>(handle));
  if (kind == Kind::graph) DRIVER(cuGraphDestroy)(static_cast<CUgraph>(handle));
}

bool has_event_in_transit(const Shard& shard) {
  // In this order, equal counts mean that there was none at the first reading.
  const std::uint32_t destroyed = shard.events_destroyed;
  return destroyed != shard.events_taken;
}

}  // namespace

void ExpiredShells::take_from(Shard& shard) {
  shell_ = {};
  if (shard.expired.empty()) return;
  // The driver destroys no graph for a callback.
  if (shard.expired.back().kind == Kind::graph && gate::running_callback != nullptr) return;
  shard_ = &shard;
  shell_ = shard.expired.back();
  shard.expired.pop_back();
  has_more_ = !shard.expired.empty();
  if (shell_.kind == Kind::event) {
    shard.events_taken.store(shard.events_taken + 1, std::memory_order_relaxed);
  }
}

ExpiredShells::~ExpiredShells() {
  while (shell_.handle != nullptr) {
    destroy(shell_);
    if (shell_.kind == Kind::event) ++shard_->events_destroyed;
    if (!has_more_) return;
    const std::lock_guard lock(shard_->lock);
    take_from(*shard_);
  }
}

void destroy_shells_in(Ref context) {
  std::vector<Shard*> shards;
  {
    const Registry registry;
    const Record* record = context.get();
    if (record == nullptr) return;
    for (Record* branch = record->first_owned; branch != nullptr; branch = branch->next_sibling) {
      shards.push_back(&registry.shard_of(*branch));
      shards.back()->expire_shells_in(*branch);
    }
  }
  for (Shard* shard : shards) {
    {
      ExpiredShells expired;
      const std::lock_guard lock(shard->lock);
      expired.take_from(*shard);
    }
    while (has_event_in_transit(*shard)) std::this_thread::yield();
  }
}

}  // namespace cuguard
