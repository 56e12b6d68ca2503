// Stream capture, and the calls that break it. A capture knows its graph only by address, as the
// real driver does: when that graph is freed under it, its next use crashes.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "graph.hpp"

namespace fake {

struct Stream;

// A capture that must go over its graph's nodes again, in the order in which they were made.
struct Recapture {
  std::list<Node*>::iterator next;
  CUgraphRecaptureCallback on_change;
  void* data;
};

struct Capture {
  std::uint64_t id;
  std::uint64_t thread;
  CUstreamCaptureMode mode;
  CUgraph graph;
  std::vector<Stream*> streams;         // the origin, then its forks
  std::vector<CUgraphNode> loose_ends;  // the frontiers of destroyed forks
  bool invalidated = false;
  bool ended = false;
  std::optional<Recapture> recapture;
};

void require_valid(const Capture& capture);
// Invalidates the capture and fails the call.
[[noreturn]] void break_capture(Capture& capture, CUresult code);

// Each of these fails the call if it conflicts with some capture, and invalidates all that do.
void forbid_as_unsafe();  // allowed by the relaxed mode
void forbid_during_any_capture(const Context& context);
void forbid_during_blocking_capture(const Context& context);

void capture_action(Stream& stream, const Action& action);
void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture,
                  const Dependencies& frontier);
// For a stream that is being destroyed.
void leave_capture(Stream& stream);

}  // namespace fake
