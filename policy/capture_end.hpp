// How to finish a capture without crashing the driver.
//
// A capture that fails frees its graph. If that graph is a child, the parent keeps its address and
// frees it again; if a child of it is still being captured into, that capture is left dangling.
#pragma once

namespace cuguard {

struct CaptureFacts {
  bool invalid = false;    // the driver knows that it has failed
  bool cancelled = false;  // it must fail, though the driver knows nothing against it
  bool withheld = false;   // it is over for the host, and was left open in the driver
  bool abandoned = false;  // its origin or context is going away
  bool unjoined = false;
  bool wrong_thread = false;  // the driver would not let this thread end it
  bool nested = false;        // its graph is a child
  bool fragile = false;       // a child of its graph is being captured into, or has been freed
};

enum class CaptureEnd {
  forward,     // let the driver do as the host asks
  end_intact,  // join everything and end it well, so that the driver frees nothing
  withhold,    // leave it open in the driver
};

CaptureEnd plan_capture_end(const CaptureFacts& facts);

}  // namespace cuguard
