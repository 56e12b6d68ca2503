// Finds the host's ThreadSanitizer. Without one, the loader leaves these names null.
#include "runtime/base/race_detector.hpp"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __tsan_acquire(void* lock);
[[gnu::weak]] void __tsan_release(void* lock);
// Each covers reads as well.
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
}
// NOLINTEND(readability-identifier-naming)

namespace cuguard {
namespace {

constexpr RaceDetector thread_sanitizer{__tsan_acquire, __tsan_release, AnnotateIgnoreWritesBegin,
                                        AnnotateIgnoreWritesEnd};

[[gnu::constructor]] void look_for_thread_sanitizer() {
  if (__tsan_acquire != nullptr) race_detector = &thread_sanitizer;
}

}  // namespace
}  // namespace cuguard
