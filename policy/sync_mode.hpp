#pragma once

namespace cuguard {

// What to do when a stream is destroyed with work in flight.
struct SyncPlan {
  bool warn = false;
  bool wait = false;

  bool acts() const { return warn || wait; }
  bool operator==(const SyncPlan&) const = default;
};

SyncPlan plan_stream_destroy(int sync_mode, bool device_is_limited);

}  // namespace cuguard
