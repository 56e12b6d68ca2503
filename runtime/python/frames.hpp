// A thread's Python frames, read without the GIL: they cannot change while that thread is in
// native code. Only finalization frees another thread's frames, and it waits for the readers.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/word_hash.hpp"
#include "runtime/python/api.hpp"

namespace cuguard::python {

// Of a fixed size, so that a signal handler can fill it. The text is UTF-8, cut short if need be.
struct Frame {
  std::array<char, 128> function;
  std::array<char, 1024> file;
  int line;
};

// This thread's PyThreadState, or null. Async-signal-safe.
const void* thread_state();

// Arranges for finalization to wait for readers of that thread's frames. Cheap once arranged.
void protect_frames_of(std::uint32_t tid);

// For finalization, once the gate has closed and before other threads lose their state.
void wait_for_frame_readers();
// For a forked child, which lacks the threads that were reading.
void forget_frame_readers();

// Async-signal-safe. The thread must be this one, or be waiting for this one.
class FrameReader {
 public:
  FrameReader(const void* state, std::uint32_t tid);
  ~FrameReader();
  FrameReader(const FrameReader&) = delete;
  FrameReader& operator=(const FrameReader&) = delete;

  // Both take the innermost frames, and return how many there were.
  std::size_t add_to(WordHash& hash, std::size_t depth) const;
  std::size_t copy(std::span<Frame> frames) const;

 private:
  const Api* api_ = nullptr;
  const void* state_ = nullptr;
  std::atomic<int>* readers_ = nullptr;
};

// The interpreter's own code. A stack shows Python frames in place of native frames in it.
os::AddressRange interpreter_code();

}  // namespace cuguard::python
