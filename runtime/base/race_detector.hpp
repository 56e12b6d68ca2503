// ThreadSanitizer in a host sees cuguard's calls of malloc, free and memcpy, but none of the atomic
// operations that order them. Unless it is told, it reports races in a correct program.
#pragma once

namespace cuguard {

struct RaceDetector {
  void (*acquire)(void* lock);
  void (*release)(void* lock);
  void (*begin_ignoring)(const char* file, int line);
  void (*end_ignoring)(const char* file, int line);
};

// Set while the library loads, if the host has one.
inline constinit const RaceDetector* race_detector = nullptr;

// Hides this thread's accesses, for memory that is handed to other threads without a lock.
class HiddenFromRaceDetector {
 public:
  HiddenFromRaceDetector() {
    if (detector_ != nullptr) detector_->begin_ignoring("", 0);
  }
  ~HiddenFromRaceDetector() {
    if (detector_ != nullptr) detector_->end_ignoring("", 0);
  }
  HiddenFromRaceDetector(const HiddenFromRaceDetector&) = delete;
  HiddenFromRaceDetector& operator=(const HiddenFromRaceDetector&) = delete;

 private:
  const RaceDetector* detector_ = race_detector;
};

}  // namespace cuguard
