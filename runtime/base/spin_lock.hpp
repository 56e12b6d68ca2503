// A lock for short sections on hot paths. It costs one atomic operation where a mutex costs two.
#pragma once

#include <atomic>
#include <chrono>

#include "runtime/base/os/process.hpp"
#include "runtime/base/race_detector.hpp"

namespace cuguard {

class SpinLock {
 public:
  void lock() {
    if (held_.exchange(1, std::memory_order_acquire) != 0) [[unlikely]]
      wait();
    if (race_detector != nullptr) [[unlikely]]
      race_detector->acquire(this);
  }

  void unlock() {
    if (race_detector != nullptr) [[unlikely]]
      race_detector->release(this);
    held_.store(0, std::memory_order_release);
  }

 private:
  // Nobody wakes a waiter, so it backs off to sleeping: the holder may have been descheduled.
  [[gnu::cold, gnu::noinline]] void wait() {
    constexpr unsigned most_spins = 1U << 15;
    for (unsigned spins = 64; held_.exchange(1, std::memory_order_acquire) != 0;) {
      if (spins > most_spins) {
        os::wait_for_change(held_, 1, std::chrono::milliseconds(1));
        continue;
      }
      for (unsigned spin = 0; spin < spins; ++spin)
        std::atomic_signal_fence(std::memory_order_seq_cst);
      spins *= 2;
    }
  }

  std::atomic<std::uint32_t> held_{0};
};

}  // namespace cuguard
