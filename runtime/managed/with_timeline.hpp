// Gets from a stream to its timeline, and locks the model once to do so.
#pragma once

#include "runtime/managed/model.hpp"

namespace cuguard::managed {
namespace detail {

CUcontext context_in_key(CUstream stream);
void with_new_timeline(CUstream stream, CUcontext context,
                       absl::FunctionRef<void(Model&, Timeline&)> work);

}  // namespace detail

// What goes into such a stream does not run, and so has no place on its timeline.
bool is_captured(CUstream stream);

// Runs `work(model, timeline)` with the lock held, unless the stream is unknown. The timeline is
// made if need be.
template <class Work>
void with_timeline(CUstream stream, Work work) {
  CUcontext context = detail::context_in_key(stream);
  {
    const ChangingModel model;
    if (Timeline* known = model->timelines.timeline_of(key_of(stream), context)) [[likely]]
      return work(*model, *known);
  }
  detail::with_new_timeline(stream, context, work);
}

template <class Work>
void with_running_timeline(CUstream stream, Work work) {
  if (!is_captured(stream)) with_timeline(stream, work);
}

}  // namespace cuguard::managed
