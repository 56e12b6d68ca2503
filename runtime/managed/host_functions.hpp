// A host function proves the work before it done, and holds back the work after it.
#pragma once

#include "runtime/calls/call.hpp"
#include "runtime/state/stream_order.hpp"

namespace cuguard::managed {

// A host function's place in the model. Does nothing unless attention::ordering_streams is on.
class HostFunction {
 public:
  // The function may run before the call returns, so this comes before the call.
  explicit HostFunction(Call& call);
  void start();
  // `ran` is false if the driver refused to queue it.
  void finish(bool ran);

 private:
  StreamId timeline_ = 0;
  std::uint64_t number_ = 0;
  Clock earlier_work_;
};

// While one that `holds` lives, no emulated page is closed.
class EverythingOpen {
 public:
  explicit EverythingOpen(bool holds);
  ~EverythingOpen();
  EverythingOpen(const EverythingOpen&) = delete;
  EverythingOpen& operator=(const EverythingOpen&) = delete;

 private:
  bool holds_;
};

// Brackets any host function. One that the model has no place for is a node inside a graph, where
// the model does not see, and finds all memory open.
struct PossibleHostNode : EverythingOpen {
  PossibleHostNode();
};

}  // namespace cuguard::managed
