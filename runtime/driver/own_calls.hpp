// cuguard's own calls to the driver, which it does not link.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "runtime/base/os/modules.hpp"
#include "runtime/driver/cuda.hpp"

// DRIVER(cuStreamQuery)(stream). Gives CUDA_ERROR_NOT_SUPPORTED if the driver lacks the function.
#define DRIVER(symbol)                                            \
  [](auto... arguments) {                                         \
    static constinit std::atomic<decltype(&::symbol)> cache;      \
    return ::cuguard::driver::call(cache, #symbol, arguments...); \
  }

namespace cuguard::driver {

// Set during such a call. Another interposer may lead it back to our hooks, which then stand aside.
inline constinit thread_local bool in_own_call = false;

class OwnCall {
 public:
  OwnCall() : outer_(in_own_call) { in_own_call = true; }
  ~OwnCall() { in_own_call = outer_; }
  OwnCall(const OwnCall&) = delete;
  OwnCall& operator=(const OwnCall&) = delete;

 private:
  bool outer_;
};

template <class Function, class... Arguments>
CUresult call(std::atomic<Function>& cache, const char* symbol, Arguments... arguments) {
  Function function = cache.load(std::memory_order_relaxed);
  if (function == nullptr) {
    function = reinterpret_cast<Function>(os::find_driver_function(symbol));
    if (function == nullptr) return CUDA_ERROR_NOT_SUPPORTED;
    cache.store(function, std::memory_order_relaxed);
  }
  const OwnCall own_call;
  return function(arguments...);
}

const char* error_name(CUresult result);
// As cuDriverGetVersion gives it, or 0.
int version();
// Null when there is none, or the driver will not say.
CUcontext current_context();
// For a stream of a green context. Null when the driver will not say.
CUcontext primary_context_of(CUstream stream);

// Each of these three gives nothing when the driver will not say.
std::optional<CUstreamCaptureStatus> capture_status(CUstream stream);
std::optional<std::vector<CUgraphNode>> nodes_of(CUgraph graph);
// A CUmemorytype, or zero for pageable memory.
std::optional<unsigned> memory_type(std::uintptr_t address);

// The graph that a stream is being captured into, or null.
CUgraph captured_graph(CUstream stream);

// While it lives, this thread's queries and clean-up calls cannot invalidate a capture that they do
// not touch.
class RelaxedCaptureMode {
 public:
  RelaxedCaptureMode();
  ~RelaxedCaptureMode();
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;

  // False inside a callback, where the driver refuses the switch.
  bool entered() const { return entered_; }
  CUstreamCaptureMode host_mode() const { return host_mode_; }

 private:
  CUstreamCaptureMode host_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool entered_;
};

// Makes a context current for as long as it lives.
class CurrentContext {
 public:
  explicit CurrentContext(CUcontext context);
  ~CurrentContext();
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;

  bool entered() const { return was_current_ || was_pushed_; }

 private:
  bool was_current_;
  bool was_pushed_;
};

// A new event without timing that belongs to `context`, or null.
CUevent create_event_in(CUcontext context);

}  // namespace cuguard::driver
