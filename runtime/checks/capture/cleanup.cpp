// Clean-up calls that the driver forbids during a capture, though they may have nothing to do with
// it. A garbage collector makes them at any moment.
#include "runtime/checks/capture/parts.hpp"

#include <fmt/core.h>
#include <unordered_set>

#include "runtime/driver/own_calls.hpp"
#include "runtime/report/report.hpp"
#include "runtime/state/captures.hpp"

namespace cuguard::capture {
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
  CapturesAndRecords locked;
  std::vector<CUfunction> kernels;
  for (const CapturePtr& capture : locked.captures->all()) {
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

// Makes the call in relaxed mode if it would invalidate a capture and `is_harmless` proves that no
// capture needs what it destroys.
CUresult clean_up(Call& call, absl::FunctionRef<bool()> is_harmless) {
  std::optional<driver::RelaxedCaptureMode> relaxed(std::in_place);
  CapturePtr victim;
  if (relaxed->entered()) {
    const Locked<Captures> captures;
    for (const CapturePtr& capture : captures->all()) {
      if (forbids(*capture, relaxed->host_mode())) victim = capture;
    }
  }
  const bool stays_relaxed =
      victim != nullptr && is_harmless() &&
      report({.check = Check::destroy_during_capture,
              .message = fmt::format("{} would invalidate {}", call.entry.name, victim->name()),
              .action = "call passed to the driver",
              .stacks = {{"destroyed", CallSite::now()}, {"began", victim->began}},
              .protection = "call made in relaxed mode; the capture is unharmed"})
          .protects;
  if (!stays_relaxed) relaxed.reset();
  return call.proceed();
}

CUresult unload_module(Call& call, CUmodule module) {
  return clean_up(call, [&] { return no_capture_uses(module, nullptr); });
}

CUresult unload_library(Call& call, CUlibrary library) {
  return clean_up(call, [&] { return no_capture_uses(nullptr, library); });
}

// A capture copies what it takes from an executable graph, so it can never need one.
CUresult destroy_executable(Call& call) {
  return clean_up(call, [] { return true; });
}

CUresult free_memory(Call& call, CUdeviceptr address) {
  return clean_up(call, [&] { return address == 0; });
}

// The module or library is the third argument of a lookup, and the first of an unload.
void note_exposed(Call& call) { Locked<ExposedCode>()->owners.insert(call.argument<void*>(2)); }
void note_unloaded(Call& call) { Locked<ExposedCode>()->owners.erase(call.argument<void*>(0)); }

}  // namespace

void attend_to_cleanup(const Steps& steps) {
  steps.after<note_exposed, cuModuleGetGlobal_v2, cuLibraryGetGlobal, cuLibraryGetManaged>();
  steps.after<note_unloaded, cuModuleUnload, cuLibraryUnload>();
  const Steps capturing = steps.when(slow_path::capturing);
  capturing.around<unload_module, cuModuleUnload>();
  capturing.around<unload_library, cuLibraryUnload>();
  capturing.around<destroy_executable, cuGraphExecDestroy>();
  capturing.around<free_memory, cuMemFree_v2>();
}

}  // namespace cuguard::capture
