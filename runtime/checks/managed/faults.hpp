// Explains or heals a fault in managed memory. The faulting thread only takes its stack and waits;
// a helper thread does all that is not async-signal-safe.
#pragma once

namespace cuguard::managed {

// Called when managed memory is allocated on a limited device. If it throws, it has done nothing.
void watch_for_faults();

}  // namespace cuguard::managed
