// Explains or heals a fault in managed memory. The faulting thread only takes its stack and waits;
// a helper thread does all that is not async-signal-safe.
#pragma once

namespace cuguard::managed {

// Called when managed memory is allocated on a limited device. If it throws, it has done nothing.
void watch_for_faults();

bool is_healing();

// Brackets a call that gives the GPU work. A real device closes its pages before the model hears
// of the work. And a fault can heal only while the GPU is idle, so this pauses briefly for one.
class Submission {
 public:
  Submission();
  ~Submission();
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;

  static bool any_in_progress();
};

}  // namespace cuguard::managed
