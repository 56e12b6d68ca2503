#pragma once

namespace cuguard {

// From now on the driver's log is announced as driver_logged. Drivers before CUDA 12.9 have none.
void listen_to_driver_log();

}  // namespace cuguard
