#include "runtime/calls/shells.hpp"

#include <cstdlib>
#include <thread>
#include <utility>

#include "runtime/driver.hpp"
#include "runtime/gate/gate.hpp"

namespace cuguard {

CUresult destroy_object(Kind kind, void* handle) {
  if (kind == Kind::stream) return DRIVER(cuStreamDestroy_v2)(static_cast<CUstream>(handle));
  if (kind == Kind::event) return DRIVER(cuEventDestroy_v2)(static_cast<CUevent>(handle));
  return DRIVER(cuGraphDestroy)(static_cast<CUgraph>(handle));
}

void ExpiredShells::take_from(Shard& shard) {
  if (shard.expired.empty()) return;
  // The driver destroys no graph for a callback.
  if (shard.expired.back().kind == Kind::graph && gate::running_callback != nullptr) return;
  shard_ = &shard;
  shell_ = shard.expired.back();
  shard.expired.pop_back();
  has_more_ = !shard.expired.empty();
  if (shell_.kind != Kind::event) return;
  holds_flag_ = !shard.has_event_in_transit;
  if (holds_flag_) {
    shard.has_event_in_transit.store(true, std::memory_order_relaxed);
  } else {
    ++shard.more_events_in_transit;
  }
}

CUresult ExpiredShells::destroy_first() {
  CUresult result = CUDA_SUCCESS;
  if (shell_.state.is_block) {
    std::free(shell_.handle);
  } else {
    result = destroy_object(shell_.kind, shell_.handle);
  }
  if (holds_flag_) {
    shard_->has_event_in_transit.store(false, std::memory_order_release);
  } else if (shell_.kind == Kind::event) {
    --shard_->more_events_in_transit;
  }
  shell_.handle = nullptr;
  return result;
}

std::optional<CUresult> ExpiredShells::destroy_first_if_in(const Record* branch) {
  if (shell_.handle == nullptr || shell_.state.branch != branch) return std::nullopt;
  return destroy_first();
}

[[gnu::noinline]] void ExpiredShells::destroy_rest(Shard& shard) {
  for (bool has_more = true; has_more;) {
    ExpiredShells next;
    const std::lock_guard lock(shard.lock);
    next.take_from(shard);
    // This loop takes the rest, so that the destructor need not recurse.
    has_more = std::exchange(next.has_more_, false);
  }
}

ExpiredShells::~ExpiredShells() {
  if (shell_.handle != nullptr) destroy_first();
  if (has_more_) destroy_rest(*shard_);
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
    while (shard->has_event_in_transit) std::this_thread::yield();
    while (shard->more_events_in_transit != 0) std::this_thread::yield();
  }
}

}  // namespace cuguard
