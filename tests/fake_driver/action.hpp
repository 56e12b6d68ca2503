// One piece of work, in the one form in which it is queued, captured and kept in a graph.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "cuda_abi.hpp"
#include "ptx.hpp"

namespace fake {

struct Queue;

// The kernels that really run. Any other does nothing.
enum class Kernel { unknown, add_one, add_one_in_struct, spin_until };

struct KernelCall {
  Kernel kernel = Kernel::unknown;
  std::vector<Parameter> parameters;
  std::vector<char> arguments;  // laid out as the parameters say
  bool packed = false;          // they were given in `extra`
};

// One end of a copy. The host copies pageable memory, which the device cannot reach.
struct CopyEnd {
  CUdeviceptr start = 0;
  std::size_t pitch = 0;
  std::size_t height = 0;
  bool pageable = false;
};

struct Needs {
  bool are_met() const { return std::ranges::none_of(objects, &std::weak_ptr<void>::expired); }

  std::vector<std::weak_ptr<void>> objects;
};

struct Action {
  bool has_unloaded_code() const {
    return params.type == CU_GRAPH_NODE_TYPE_KERNEL && !to_launch.are_met();
  }

  bool has_destroyed_event() const {
    return (params.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD ||
            params.type == CU_GRAPH_NODE_TYPE_WAIT_EVENT) &&
           !to_launch.are_met();
  }

  CUgraphNodeParams params{};  // holds no pointer into the caller's arguments
  KernelCall call;
  CopyEnd source, destination;
  std::vector<CUstreamBatchMemOpParams> memory_operations;
  std::shared_ptr<void> storage;  // memory that must last as long as the action
  // What the real driver follows a pointer to, and so crashes without.
  Needs to_instantiate, to_launch;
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

}  // namespace fake
