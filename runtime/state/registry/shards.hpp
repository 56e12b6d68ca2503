// Which shard keeps the record of which address.
//
// The driver takes a handle from the calling thread's heap, and glibc gives each thread heaps of
// its own, in aligned regions. So a region goes for good to the shard of the first thread to record
// a handle there: threads on separate handles share no lock, and one thread has one shard. With any
// other heap the threads merely share more.
#pragma once

#include <memory>
#include <span>

#include "runtime/state/registry/shard.hpp"

namespace cuguard {

class Shards {
 public:
  static constexpr int region_bits = 26;

  // Null until a handle has been recorded in that region. Takes no lock.
  Shard* at(const void* handle) const {
    return regions_[region_of(handle)].load(std::memory_order_acquire);
  }

  // Takes the locks in order. That cannot deadlock, since a holder of one takes no other.
  void lock_all();
  void unlock_all();

  // These need every lock.
  std::span<const std::unique_ptr<Shard>> all() const { return {shards_.data(), count_}; }
  Shard& claim(const void* handle);

 private:
  static constexpr std::size_t region_count = 4096;
  static std::size_t region_of(const void* handle) {
    return (reinterpret_cast<std::uintptr_t>(handle) >> region_bits) % region_count;
  }

  std::array<std::atomic<Shard*>, region_count> regions_{};
  HandleNumbers numbers_{};
  std::array<std::unique_ptr<Shard>, Shard::limit> shards_{std::make_unique<Shard>(0, numbers_)};
  std::size_t count_ = 1;
  std::size_t threads_ = 0;
};

// False if the handle is certainly not among the dead that must be refused. Takes no lock and
// writes nothing. The hints matter because a framework's own code evicts a hook's branches from the
// predictor between calls.
inline bool may_be_dead(Kind kind, const void* handle) {
  if (!is_refused_when_dead(kind)) return false;
  const Shards* shards = existing_process_state<Shards>();
  if (shards == nullptr) [[unlikely]]
    return false;
  const Shard* shard = shards->at(handle);
  if (shard == nullptr) [[unlikely]]
    return false;
  return shard->may_be_dead(kind, handle);
}

}  // namespace cuguard
