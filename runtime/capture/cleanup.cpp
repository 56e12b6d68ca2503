#include "runtime/capture/cleanup.hpp"

#include <fmt/core.h>
#include <unordered_set>

#include "runtime/attention.hpp"
#include "runtime/calls/dead_handles.hpp"
#include "runtime/driver.hpp"
#include "runtime/managed/streams.hpp"
#include "runtime/tracker.hpp"

namespace cuguard {
namespace {

// Modules and libraries whose memory any captured operation might point to.
struct ExposedCode {
  std::unordered_set<void*> owners;
};

// The rule of cuThreadExchangeStreamCaptureMode.
bool forbids(const Capture& capture, CUstreamCaptureMode thread_mode) {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
  if (capture.began.tid == os::thread_id()) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
         thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

// Nothing if some capture holds kernels that were not seen being launched.
std::optional<std::vector<CUfunction>> captured_kernels() {
  Tracker tracker;
  std::vector<CUfunction> kernels;
  for (const CapturePtr& capture : tracker.captures->all()) {
    Record* graph = capture->graph.alive();
    if (graph == nullptr || graph->root_graph().as<GraphState>().has_added_nodes)
      return std::nullopt;
    auto& launched = capture->kernels;
    std::ranges::sort(launched);
    launched.erase(std::unique(launched.begin(), launched.end()), launched.end());
    kernels.insert(kernels.end(), launched.begin(), launched.end());
  }
  return kernels;
}

// A launch takes either a CUfunction, which has a module, or a CUkernel, which has a library.
bool no_capture_uses(CUmodule module, CUlibrary library) {
  const std::optional<std::vector<CUfunction>> kernels = captured_kernels();
  if (!kernels) return false;
  if (library != nullptr && DRIVER(cuLibraryGetModule)(&module, library) != CUDA_SUCCESS) {
    return false;
  }
  {
    const Locked<ExposedCode> exposed;
    if (exposed->owners.contains(module) || exposed->owners.contains(library)) return false;
  }
  return std::ranges::all_of(*kernels, [&](CUfunction kernel) {
    CUmodule its_module = nullptr;
    if (DRIVER(cuFuncGetModule)(&its_module, kernel) == CUDA_SUCCESS) return its_module != module;
    CUlibrary its_library = nullptr;
    return DRIVER(cuKernelGetLibrary)(&its_library, reinterpret_cast<CUkernel>(kernel)) ==
               CUDA_SUCCESS &&
           its_library != library;
  });
}

CUresult unload(Call& call, CUmodule module, CUlibrary library) {
  if (attention::on(attention::limited_device)) managed::code_is_unloading();
  const CUresult result = capture::clean_up(
      call, [&] { return no_capture_uses(module, library); }, [&] { return call.forward(); });
  if (result == CUDA_SUCCESS) Locked<ExposedCode>()->owners.erase(call.argument<void*>(0));
  return result;
}

}  // namespace

CUresult capture::clean_up(Call& call, absl::FunctionRef<bool()> is_harmless,
                           absl::FunctionRef<CUresult()> proceed) {
  if (!attention::on(attention::capturing)) return proceed();
  std::optional<driver::RelaxedCaptureMode> relaxed(std::in_place);
  CapturePtr victim;
  if (relaxed->entered()) {
    const Locked<Captures> captures;
    for (const CapturePtr& capture : captures->all()) {
      if (forbids(*capture, relaxed->host_mode())) victim = capture;
    }
  }
  const bool can_mend = victim != nullptr && is_harmless();
  if (can_mend) {
    report({Check::destroy_during_capture,
            fmt::format("{} would invalidate {}", call.entry.name, victim->name()),
            protecting() ? "call made in relaxed mode; the capture is unharmed"
                         : "call passed to the driver",
            {{"destroyed", CallSite::now()}, {"began", victim->began}}});
  }
  if (!can_mend || !protecting()) relaxed.reset();
  return proceed();
}

namespace handlers {

CUresult unload_module(Call& call, CUmodule module) { return unload(call, module, nullptr); }

CUresult unload_library(Call& call, CUlibrary library) { return unload(call, nullptr, library); }

CUresult expose_variable(Call& call) {
  const CUresult result = call.forward();
  if (result == CUDA_SUCCESS) Locked<ExposedCode>()->owners.insert(call.argument<void*>(2));
  return result;
}

}  // namespace handlers
}  // namespace cuguard
