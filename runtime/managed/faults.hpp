// Explains or heals a fault in managed memory. The faulting thread only takes its stack and waits;
// a helper thread does all that is not async-signal-safe.
#pragma once

namespace cuguard::managed {

// Called when managed memory is allocated on a limited device.
void watch_for_faults();

bool is_healing();
// A fault can heal only while the GPU is idle, so launches pause briefly for one.
void give_way_to_healing();

}  // namespace cuguard::managed
