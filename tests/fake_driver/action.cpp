// What the device does for each kind of action.
#include "action.hpp"

#include <algorithm>
#include <cstring>

#include "context.hpp"
#include "event.hpp"
#include "memory.hpp"
#include "os/os.hpp"
#include "queue.hpp"

namespace fake {
namespace {

constexpr std::size_t chunk_size = std::size_t{1} << 20;

// Queues work that may meet a bad address, which faults the context. After that no work runs.
template <class Work>
void submit_to_device(Queue& queue, const Work& work, CUresult fault = CUDA_ERROR_ILLEGAL_ADDRESS) {
  queue.submit([&context = queue.context, work, fault] {
    try {
      if (context.fault != CUDA_SUCCESS || work()) return true;
      poll_soon();
      return false;
    } catch (const Failure&) {
      context.fault = fault;
      return true;
    }
  });
}

template <class Visit>
void for_each_chunk(std::size_t size, Visit visit) {
  std::vector<char> buffer(std::min(size, chunk_size));
  for (std::size_t offset = 0; offset < size; offset += chunk_size) {
    visit(buffer.data(), offset, std::min(chunk_size, size - offset));
  }
}

// Arguments that the image does not declare read as 0.
template <class T>
T argument_at(const KernelCall& call, std::size_t offset) {
  T value{};
  if (offset + sizeof value <= call.arguments.size()) {
    std::memcpy(&value, &call.arguments[offset], sizeof value);
  }
  return value;
}

bool spin_until(CUdeviceptr flag) {
  int value = 0;
  device_read(&value, flag, sizeof value);
  return value != 0;
}

bool add_one(CUdeviceptr address, int count) {
  std::vector<unsigned> values(std::max(count, 0));
  device_read(values.data(), address, values.size() * sizeof(unsigned));
  for (unsigned& value : values) ++value;
  device_write(address, values.data(), values.size() * sizeof(unsigned));
  return true;
}

bool run_kernel(const KernelCall& call) {
  switch (call.kernel) {
    case Kernel::add_one:
      return add_one(argument_at<CUdeviceptr>(call, 0), argument_at<int>(call, 8));
    case Kernel::add_one_in_struct:
      return add_one(argument_at<CUdeviceptr>(call, 8), argument_at<int>(call, 0));
    case Kernel::spin_until:
      return spin_until(argument_at<CUdeviceptr>(call, 0));
    default:
      return true;
  }
}

void copy_row(CUdeviceptr to, bool to_pageable, CUdeviceptr from, bool from_pageable,
              size_t width) {
  for_each_chunk(width, [&](char* buffer, std::size_t offset, std::size_t size) {
    if (!from_pageable) {
      device_read(buffer, from + offset, size);
    } else if (!os::read_memory(buffer, pointer_to(from + offset), size)) {
      crash();
    }
    if (!to_pageable) {
      device_write(to + offset, buffer, size);
    } else if (!os::write_memory(pointer_to(to + offset), buffer, size)) {
      crash();
    }
  });
}

bool run_copy(const CUDA_MEMCPY3D& copy, const CopyEnd& to, const CopyEnd& from) {
  for (std::size_t layer = 0; layer < copy.Depth; ++layer) {
    for (std::size_t row = 0; row < copy.Height; ++row) {
      copy_row(to.start + (layer * to.height + row) * to.pitch, to.pageable,
               from.start + (layer * from.height + row) * from.pitch, from.pageable,
               copy.WidthInBytes);
    }
  }
  return true;
}

bool run_set(const CUDA_MEMSET_NODE_PARAMS_v2& set) {
  for (std::size_t row = 0; row < set.height; ++row) {
    for_each_chunk(set.width * set.elementSize, [&](char* buffer, size_t offset, size_t size) {
      for (std::size_t at = 0; offset == 0 && at < size; at += set.elementSize) {
        std::memcpy(buffer + at, &set.value, set.elementSize);
      }
      device_write(set.dst + row * set.pitch + offset, buffer, size);
    });
  }
  return true;
}

template <class Word>
bool is_awaited_value(CUdeviceptr address, Word wanted, unsigned flags) {
  Word value = 0;
  device_read(&value, address, sizeof value);
  switch (flags & ~static_cast<unsigned>(CU_STREAM_WAIT_VALUE_FLUSH)) {
    case CU_STREAM_WAIT_VALUE_EQ:
      return value == wanted;
    case CU_STREAM_WAIT_VALUE_AND:
      return (value & wanted) != 0;
    case CU_STREAM_WAIT_VALUE_NOR:
      return ~(value | wanted) != 0;
    default:
      return static_cast<std::make_signed_t<Word>>(value - wanted) >= 0;
  }
}

bool run_memory_operation(const CUstreamBatchMemOpParams& operation) {
  const auto& wait = operation.waitValue;
  const auto& write = operation.writeValue;
  switch (operation.operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
      return is_awaited_value(wait.address, wait.value, wait.flags);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
      return is_awaited_value(wait.address, wait.value64, wait.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
      device_write(write.address, &write.value, sizeof write.value);
      return true;
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
      device_write(write.address, &write.value64, sizeof write.value64);
      return true;
    default:
      return true;
  }
}

bool is_managed(CUdeviceptr address) {
  const Allocation* allocation = allocation_holding(address);
  return allocation != nullptr && allocation->kind == MemoryKind::managed;
}

}  // namespace

void perform(Queue& queue, const Action& action) {
  const CUgraphNodeParams& params = action.params;
  switch (params.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      count_as_device_work(queue);
      if (action.call.kernel == Kernel::unknown) return queue.submit([] { return true; });
      return submit_to_device(queue, [call = action.call] { return run_kernel(call); });
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      if (is_managed(action.source.start) || is_managed(action.destination.start)) {
        count_as_device_work(queue);
      }
      return submit_to_device(
          queue, [copy = params.memcpy.copyParams, to = action.destination, from = action.source,
                  staged = action.storage] { return run_copy(copy, to, from); });
    case CU_GRAPH_NODE_TYPE_MEMSET:
      if (is_managed(params.memset.dst)) count_as_device_work(queue);
      return submit_to_device(
          queue, [set = params.memset] { return run_set(set); }, CUDA_ERROR_LAUNCH_FAILED);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      for (const auto& operation : action.memory_operations) {
        submit_to_device(queue, [operation] { return run_memory_operation(operation); });
      }
      return;
    case CU_GRAPH_NODE_TYPE_HOST:
      return submit_host_function(queue, [host = params.host](CUresult status) {
        if (status == CUDA_SUCCESS) host.fn(host.userData);
      });
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      return record(event_of(params.eventRecord.event), queue);
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      return wait_in_queue(queue, event_of(params.eventWait.event).point);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      if (Allocation* allocation = allocation_holding(params.alloc.dptr)) allocation->in_use = true;
      return;
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return free_in_order(queue, params.free.dptr);
    default:
      return;
  }
}

Action host_action(CUhostFn function, void* data) {
  require(function != nullptr);
  Action action{.params = {.type = CU_GRAPH_NODE_TYPE_HOST}};
  action.params.host = {function, data};
  return action;
}

Action event_action(CUgraphNodeType type, CUevent event) {
  Action action{.params = {.type = type}};
  action.to_instantiate = action.to_launch = {{event_of(event).lifeline.token}};
  action.params.eventRecord.event = event;  // A wait's parameters have the same layout.
  return action;
}

}  // namespace fake
