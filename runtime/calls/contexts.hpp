// Contexts own streams, events and the executable graphs that run in them, and take them along when
// they end.
#pragma once

#include "runtime/calls/call.hpp"
#include "runtime/registry/registry.hpp"

namespace cuguard {

// The driver has an error of its own for streams that died this way.
inline constexpr char with_green_context[] = "with its green context";

// Whether the process has no more than one context.
bool has_one_context();
// As cuDriverGetVersion gives it, or 0.
int driver_version();

// Gives a context the branch that would own `handle`. One that was not seen being made must be
// current.
void open_branch(CUcontext context, const void* handle);

// Runs `work(registry, the context's branch or null)` with `handle` locked.
template <class Work>
auto with_branch(CUcontext context, Kind kind, const void* handle, Work work) {
  for (bool opened = context == nullptr;; opened = true) {
    {
      Registry registry(kind, handle);
      Record* branch = context != nullptr ? registry.find_branch(context, handle) : nullptr;
      if (branch != nullptr || opened) return work(registry, branch);
    }
    open_branch(context, handle);
  }
}

struct StreamFacts {
  bool known = false;
  std::uint32_t number = 0;  // 0 for the default streams
  CallSite created;
  StreamState stream;
  CUcontext context = nullptr;
  ContextState device;
};

// Those that all its streams share.
StreamFacts facts_of(CUcontext context);
// For a default stream, the facts of the current context.
StreamFacts facts_of(CUstream stream);
// "stream #7", "the legacy stream"
std::string stream_name(CUstream stream, std::uint32_t number);

namespace handlers {

CUresult retain_primary_context(Call& call, CUcontext* context, CUdevice device);
CUresult release_primary_context(Call& call, CUdevice device);
CUresult reset_primary_context(Call& call, CUdevice device);
CUresult create_context(Call& call, CUcontext* context);
CUresult destroy_context(Call& call, CUcontext context);
CUresult detach_context(Call& call, CUcontext context);
CUresult create_green_context(Call& call, CUgreenCtx* context, CUdevResourceDesc, CUdevice device);
CUresult destroy_green_context(Call& call, CUgreenCtx context);

}  // namespace handlers
}  // namespace cuguard
