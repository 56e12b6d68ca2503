// Contexts own streams, events and executable graphs, and take them along when they end.
#pragma once

#include "runtime/calls/call.hpp"
#include "runtime/tracker.hpp"

namespace cuguard {

// The driver has an error of its own for streams that died this way.
inline constexpr char with_green_context[] = "with its green context";

// Records a context that was not seen being made. It must be current.
void discover_context(CUcontext context);

// Runs `work(registry, the context's record or null)` with the lock held.
template <class Work>
auto with_context(CUcontext context, Work work) {
  for (bool asked_driver = context == nullptr;; asked_driver = true) {
    {
      const Locked<Tracker> tracker;
      Record* record = context ? tracker->registry.find_live(Kind::context, context) : nullptr;
      if (record != nullptr || asked_driver) return work(tracker->registry, record);
    }
    discover_context(context);
  }
}

struct StreamFacts {
  bool known = false;
  std::uint32_t number = 0;  // 0 for the default streams
  Moment created;
  StreamState stream;
  CUcontext context = nullptr;
  ContextState device;
};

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
