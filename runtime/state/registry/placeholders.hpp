// A placeholder occupies a dead handle's address, so that the driver cannot reissue it. This gets
// rid of those that have left the quarantine, with no lock held while the driver is called.
#pragma once

#include <absl/container/inlined_vector.h>
#include <optional>

#include "runtime/state/registry/registry.hpp"

namespace cuguard {

// For a stream, event or graph that the host does not hold.
CUresult destroy_object(Kind kind, void* handle);

// Declare it before the Registry: it is filled under the lock, and destroys what it has taken when
// it goes out of scope.
class ExpiredPlaceholders {
 public:
  ExpiredPlaceholders() = default;
  ~ExpiredPlaceholders();
  ExpiredPlaceholders(const ExpiredPlaceholders&) = delete;
  ExpiredPlaceholders& operator=(const ExpiredPlaceholders&) = delete;

  void take_from(Shard& shard);
  // Destroys one now, and gives the driver's result, if it is an event of that context.
  std::optional<CUresult> destroy_one_in(CUcontext context);

 private:
  CUresult destroy(const Placeholder& placeholder);

  Shard* shard_ = nullptr;
  absl::InlinedVector<Placeholder, 1> taken_;
};

// Ends a retirement that was begun before a driver call, which freed the handle or did not.
void settle_retirement(Registry& registry, Ref retiring, bool freed, ExpiredPlaceholders& expired);
void settle_retirement(Ref retiring, bool freed);

// Call it once may_be_ending(context), so that no more are made. It also waits for those that
// other threads are destroying.
void destroy_placeholders_in(CUcontext context);

}  // namespace cuguard
