// Reasons for which every hooked call needs a closer look. While there is none, a hook with no
// handler and no suspect handle goes straight to the driver.
#pragma once

#include <atomic>
#include <cstdint>

namespace cuguard::attention {

enum Reason : std::uint32_t {
  not_started = 1,
  counting_calls = 2,
  capturing = 4,
  capture_failed_unseen_by_driver = 8,
  limited_device = 16,
  tracking_stopped = 32,
  ordering_streams = 64,  // on with limited_device, and in sync mode 1
};

alignas(64) inline constinit std::atomic<std::uint32_t> reasons{not_started};

inline bool any() { return reasons.load(std::memory_order_relaxed) != 0; }
inline bool on(Reason reason) { return (reasons.load(std::memory_order_acquire) & reason) != 0; }

inline void set(Reason reason, bool value) {
  if (value == on(reason)) return;
  value ? reasons.fetch_or(reason) : reasons.fetch_and(~reason);
}

}  // namespace cuguard::attention
