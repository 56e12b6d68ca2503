// A real device closes its pages before the model hears of the work, and a fault in them can heal
// only while the GPU is idle. So faults and calls that give the GPU work watch out for each other.
#pragma once

#include <atomic>

#include "runtime/base/process_state.hpp"
#include "runtime/state/activity.hpp"

namespace cuguard {

struct Submissions {
  std::atomic<std::uint32_t> in_progress{0};
  std::atomic<std::uint32_t> faults_waiting{0};
};

// Brackets a call that gives the GPU work, until the model has heard of it.
class Submission {
 public:
  Submission() {
    // The pause is bounded, because the work that a fault waits for may itself need this call.
    if (all_.faults_waiting != 0)
      wait_until([&] { return all_.faults_waiting == 0; }, Seconds(0.1));
    ++all_.in_progress;
  }
  ~Submission() { --all_.in_progress; }
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;

 private:
  Submissions& all_ = process_state<Submissions>();
};

}  // namespace cuguard
