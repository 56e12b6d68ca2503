// Allocating, attaching and freeing managed memory on a limited device. An emulated device gets
// pinned host pages, which the GPU goes on using while they are closed to the processor.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard::handlers {

CUresult allocate_managed(Call& call, CUdeviceptr* address, std::size_t size, unsigned flags);
CUresult attach_memory(Call& call, CUstream stream, CUdeviceptr address, std::size_t size,
                       unsigned flags);
CUresult free_memory(Call& call, CUdeviceptr address);
CUresult free_memory_in_stream(Call& call, CUdeviceptr address);

}  // namespace cuguard::handlers
