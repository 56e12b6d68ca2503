#pragma once

#include <map>
#include <memory>

#include "action.hpp"
#include "capture.hpp"
#include "context.hpp"
#include "queue.hpp"

namespace fake {

constexpr int greatest_priority = -5;

struct Stream {
  Context& context() const { return queue->context; }
  bool is_legacy() const { return context().legacy_stream == this; }

  CUstream handle = nullptr;
  std::shared_ptr<Queue> queue;
  int priority = 0;
  std::map<CUstreamAttrID, CUstreamAttrValue> attributes;
  std::shared_ptr<Capture> capture;
  Dependencies frontier;  // what the next captured node will depend on
};

Stream& create_stream(std::shared_ptr<Queue> queue);
CUstream create_host_stream(Context& context, unsigned flags, int priority);

// Resolves the default streams, and crashes on a dead handle.
Stream& stream_of(CUstream handle);
// The same, but naming the legacy stream breaks the captures of blocking streams.
Stream& stream_with_legacy_check(CUstream handle);
// The same, but it also fails while the stream's capture is invalidated.
Stream& usable_stream(CUstream handle);
// The same for work that cannot be captured.
Queue& uncaptured_queue(CUstream handle);

// Captures the action or queues it.
void submit(Stream& stream, const Action& action);

}  // namespace fake
