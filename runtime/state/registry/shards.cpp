#include "runtime/state/registry/shards.hpp"

namespace cuguard {

// The first shard's lock guards the count.
[[gnu::noinline]] void Shards::lock_all() {
  shards_[0]->lock.lock();
  for (const auto& shard : all().subspan(1)) shard->lock.lock();
}

[[gnu::noinline]] void Shards::unlock_all() {
  for (const auto& shard : all().subspan(1)) shard->lock.unlock();
  shards_[0]->lock.unlock();
}

[[gnu::noinline]] Shard& Shards::claim(const void* handle) {
  if (Shard* known = at(handle)) return *known;
  static constinit thread_local std::size_t own = Shard::limit;
  if (own >= count_) {
    const std::size_t next = threads_ % Shard::limit;
    if (next == count_) {
      shards_[next] = std::make_unique<Shard>(next, numbers_);
      shards_[count_++]->lock.lock();
    }
    own = next;
    ++threads_;
  }
  regions_[region_of(handle)].store(shards_[own].get(), std::memory_order_release);
  return *shards_[own];
}

}  // namespace cuguard
