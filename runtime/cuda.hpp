// The driver API with every ABI under its exported name: cuStreamDestroy is the old entry point
// and cuStreamDestroy_v2 the new one. Include this, never <cuda.h>.
#pragma once

#define __CUDA_API_VERSION_INTERNAL
#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>

static_assert(CUDA_VERSION >= 13000, "cuguard is built with the headers of CUDA 13 or later");
