#include "runtime/state/registry/placeholders.hpp"

#include <cstdlib>
#include <thread>
#include <utility>

#include "runtime/driver/own_calls.hpp"

namespace cuguard {

CUresult destroy_object(Kind kind, void* handle) {
  if (kind == Kind::stream) return DRIVER(cuStreamDestroy_v2)(static_cast<CUstream>(handle));
  if (kind == Kind::event) return DRIVER(cuEventDestroy_v2)(static_cast<CUevent>(handle));
  return DRIVER(cuGraphDestroy)(static_cast<CUgraph>(handle));
}

void ExpiredPlaceholders::take_from(Shard& shard) {
  shard_ = &shard;
  for (; !shard.expired.empty(); shard.expired.pop_back()) {
    const Placeholder& next = shard.expired.back();
    // The driver refuses cuGraphDestroy inside a callback, so the rest is left for a later call.
    if (next.kind == Kind::graph && in_callback()) return;
    taken_.push_back(next);
    if (next.kind == Kind::event) ++shard.events_taken;
  }
}

CUresult ExpiredPlaceholders::destroy(const Placeholder& placeholder) {
  if (placeholder.state.is_block) std::free(placeholder.handle);
  const CUresult result = placeholder.state.is_block
                              ? CUDA_SUCCESS
                              : destroy_object(placeholder.kind, placeholder.handle);
  if (placeholder.kind == Kind::event) ++shard_->events_destroyed;
  return result;
}

std::optional<CUresult> ExpiredPlaceholders::destroy_one_in(CUcontext context) {
  if (taken_.empty() || taken_.back().state.context != context) return std::nullopt;
  const CUresult result = destroy(taken_.back());
  taken_.pop_back();
  return result;
}

ExpiredPlaceholders::~ExpiredPlaceholders() {
  for (const Placeholder& placeholder : taken_) destroy(placeholder);
}

void settle_retirement(Registry& registry, Ref retiring, bool freed, ExpiredPlaceholders& expired) {
  const Record* record = retiring.get();
  if (record == nullptr) return;
  Shard& shard = registry.shard_of(*record);
  freed ? registry.finish_retirement(retiring) : registry.cancel_retirement(retiring);
  expired.take_from(shard);
}

void settle_retirement(Ref retiring, bool freed) {
  ExpiredPlaceholders expired;
  Registry registry;
  settle_retirement(registry, retiring, freed, expired);
}

void destroy_placeholders_in(CUcontext context) {
  std::vector<Shard*> shards;
  Registry().for_each_shard([&](Shard& shard) { shards.push_back(&shard); });
  for (Shard* shard : shards) {
    for (;; std::this_thread::yield()) {
      ExpiredPlaceholders expired;
      const std::lock_guard lock(shard->lock);
      shard->expire_placeholders_in(context);
      expired.take_from(*shard);
      if (shard->events_destroyed == shard->events_taken) break;
    }
  }
}

}  // namespace cuguard
