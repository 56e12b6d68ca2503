// Adds the host's operations to the model's timelines.
#pragma once

#include "runtime/managed/model.hpp"
#include "runtime/managed/streams.hpp"

namespace cuguard::managed {

// Runs `work(model, timeline)` with the lock held, unless the timeline has gone.
template <class Work>
void with_timeline(TimelineId id, Work work) {
  const ChangingModel model;
  if (Timeline* timeline = model->timelines.find(id)) work(*model, *timeline);
}

// Work that holds the GPU.
void add_device_work(Call& call, CUstream stream);
// Work that does not, but that a stream still has to be synchronized for.
void add_operation(Call& call);

}  // namespace cuguard::managed
