// One piece of work, in the one form in which it is queued, captured and kept in a graph.
#pragma once

#include <memory>
#include <vector>

#include "cuda_abi.hpp"

namespace fake {

struct Queue;

// The kernels that really run. Any other does nothing.
enum class Kernel { unknown, add_one, spin_until };

struct KernelCall {
  Kernel kernel = Kernel::unknown;
  CUdeviceptr pointer = 0;
  int count = 0;
};

struct Action {
  CUgraphNodeParams params{};  // holds no pointer into the caller's arguments
  KernelCall call;
  std::vector<CUstreamBatchMemOpParams> memory_operations;
  std::shared_ptr<void> storage;  // memory that must last as long as the action
};

// Each of these checks what it is given.
Action kernel_action(const CUDA_KERNEL_NODE_PARAMS_v3& params);
Action copy_action(const CUDA_MEMCPY3D& copy);
Action set_action(const CUDA_MEMSET_NODE_PARAMS_v2& set);
Action host_action(CUhostFn function, void* data);
Action event_action(CUgraphNodeType type, CUevent event);
Action memory_operations_action(const CUstreamBatchMemOpParams* operations, unsigned count);
Action allocation_action(const CUDA_MEM_ALLOC_NODE_PARAMS_v2& params);
Action free_action(CUdeviceptr address);

void perform(Queue& queue, const Action& action);

// The two ends of a copy. Both throw for an array.
CUdeviceptr source_of(const CUDA_MEMCPY3D& copy);
CUdeviceptr destination_of(const CUDA_MEMCPY3D& copy);

}  // namespace fake
