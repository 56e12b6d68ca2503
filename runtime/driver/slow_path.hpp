// The conditions under which a step of the pipeline runs. A hook calls the driver directly unless
// one that its own entry point's steps name is set.
#pragma once

#include <atomic>
#include <cstdint>

namespace cuguard::slow_path {

using Flags = std::uint32_t;

enum Flag : Flags {
  always = 1 << 0,
  not_started = 1 << 1,
  tracking_stopped = 1 << 2,  // while it is set, no other flag counts

  // From the settings.
  counting_calls = 1 << 3,
  syncing_streams = 1 << 4,  // the sync mode is not 0
  emulating = 1 << 5,
  healing = 1 << 6,
  checking_memory = 1 << 7,
  checking_memory_fully = 1 << 8,
  launches_block = 1 << 9,  // CUDA_LAUNCH_BLOCKING: kernel and graph launches wait for their work

  // From what the program has done.
  capturing = 1 << 10,
  capture_failed_unseen_by_driver = 1 << 11,
  child_capture_failed = 1 << 12,
  limited_device = 1 << 13,
  ordering_streams = 1 << 14,  // with limited_device, checking_memory_fully and sync mode 1
  has_callbacks = 1 << 15,
  pool_destroyed = 1 << 16,
  watching_uploads = 1 << 17,
  graph_names_freed = 1 << 18,
  holding_memory = 1 << 19,
  forked = 1 << 20,  // from a process that had used CUDA

  // Of one thread, and of one call.
  already_slow = 1 << 21,  // for steps that never by themselves take a call off the fast path
  inside_callback = 1 << 22,
  may_name_dead_handle = 1 << 23,
};

alignas(64) inline constinit std::atomic<Flags> of_process{always | not_started};
inline constinit thread_local Flags of_thread = 0;

inline bool is_on(Flag flag) { return (of_process.load(std::memory_order_acquire) & flag) != 0; }

inline void set(Flag flag, bool value) {
  if (value == is_on(flag)) return;
  value ? of_process.fetch_or(flag) : of_process.fetch_and(~flag);
}

}  // namespace cuguard::slow_path

namespace cuguard {

// Whether this thread is running a host function, a stream callback or a user object's destructor.
inline bool in_callback() { return (slow_path::of_thread & slow_path::inside_callback) != 0; }

}  // namespace cuguard
