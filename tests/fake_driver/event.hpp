#pragma once

#include <chrono>
#include <memory>

#include "capture.hpp"
#include "queue.hpp"

namespace fake {

struct Event {
  Context* context = nullptr;
  bool timed = false;
  bool exportable = false;
  bool recorded = false;
  Point point;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
  std::shared_ptr<Capture> capture;  // set when the last record was captured
  Dependencies frontier;
  Lifeline lifeline;
};

// Crashes on a dead handle.
Event& event_of(CUevent handle);
void record(Event& event, Queue& queue);

}  // namespace fake
