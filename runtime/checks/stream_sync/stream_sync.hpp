// CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE. Every wait here is a series of queries, so it can be cut
// short, and every query is made in relaxed mode, so it harms no capture.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard::stream_sync {

void attend(const Steps& steps);

}  // namespace cuguard::stream_sync
