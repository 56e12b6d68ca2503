// Copies, sets and the stream's own reads and writes, with the waits that cuda.h documents.
#include "api.hpp"
#include "memory.hpp"
#include "stream.hpp"

namespace fake {
namespace {

enum class Form { synchronous, asynchronous };

CUdeviceptr start_of(CUmemorytype type, const void* host, CUdeviceptr device) {
  return type == CU_MEMORYTYPE_HOST ? address_of(host) : device;
}

std::size_t extent_of(const CUDA_MEMCPY3D& copy, const CopyEnd& end) {
  if (copy.WidthInBytes == 0 || copy.Height == 0 || copy.Depth == 0) return 0;
  return ((copy.Depth - 1) * end.height + copy.Height - 1) * end.pitch + copy.WidthInBytes;
}

void require_range(CUdeviceptr address, std::size_t size, CUmemorytype type) {
  if (size == 0) return;
  const bool may_be_pageable = type != CU_MEMORYTYPE_DEVICE && address != 0;
  require(allocation_holding(address, size) || (may_be_pageable && !allocation_holding(address)));
  const Mapping* mapping = mapping_holding(address);
  require(!mapping || mapping->access != CU_MEM_ACCESS_FLAGS_PROT_NONE);
}

bool is_kind(CUdeviceptr address, MemoryKind kind) {
  const Allocation* allocation = allocation_holding(address);
  return allocation && allocation->kind == kind;
}

bool is_on_host(CUdeviceptr address) {
  return !is_kind(address, MemoryKind::device) && !is_kind(address, MemoryKind::managed);
}

// Pageable memory may be reused as soon as the call returns.
void stage_source(Action& action) {
  const char* from = static_cast<const char*>(pointer_to(action.source.start));
  const auto staged = std::make_shared<std::vector<char>>(
      from, from + extent_of(action.params.memcpy.copyParams, action.source));
  action.storage = staged;
  action.source.start = address_of(staged->data());
}

void check_end(Action& action, CopyEnd& end, CUmemorytype type, bool needed_to_launch) {
  require_range(end.start, extent_of(action.params.memcpy.copyParams, end), type);
  const Allocation* allocation = allocation_holding(end.start);
  end.pageable = allocation == nullptr;
  if (!allocation || !allocation->context) return;
  action.to_instantiate.objects.push_back(allocation->lifeline.token);
  if (needed_to_launch || is_on_host(end.start)) {
    action.to_launch.objects.push_back(allocation->lifeline.token);
  }
}

// The driver takes a freed device address for pageable memory, which the host then cannot touch.
void crash_if_freed(const CopyEnd& end) {
  if (!end.pageable || !is_driver_address(end.start)) return;
  if (!crash_unless(mapping_holding(end.start)).host_may_protect) crash();
}

void submit_copy(const CUDA_MEMCPY3D& copy, CUstream handle, Form form) {
  Stream& stream = usable_stream(handle);
  if (form == Form::synchronous) uncaptured_queue(handle);
  Action action = copy_action(copy);
  if (extent_of(copy, action.source) == 0) return;
  if (stream.capture) return submit(stream, action);
  crash_if_freed(action.source);
  crash_if_freed(action.destination);
  const CUdeviceptr from = action.source.start;
  const CUdeviceptr to = action.destination.start;
  // Measured: a copy between host buffers blocks in either form, even if both are page-locked.
  const bool waits = form == Form::synchronous
                         ? !is_kind(from, MemoryKind::device) || !is_kind(to, MemoryKind::device)
                         : !allocation_holding(to) || (is_on_host(from) && is_on_host(to));
  if (!waits && !allocation_holding(from)) stage_source(action);
  submit(stream, action);
  if (waits) synchronize(end_of(*stream.queue), stream.context());
}

CUDA_MEMCPY3D linear_copy(CUdeviceptr to, CUmemorytype to_type, CUdeviceptr from,
                          CUmemorytype from_type, std::size_t size) {
  return {.srcMemoryType = from_type,
          .srcHost = pointer_to(from),
          .srcDevice = from,
          .dstMemoryType = to_type,
          .dstHost = pointer_to(to),
          .dstDevice = to,
          .WidthInBytes = size,
          .Height = 1,
          .Depth = 1};
}

CUDA_MEMCPY3D unified_copy(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return linear_copy(to, CU_MEMORYTYPE_UNIFIED, from, CU_MEMORYTYPE_UNIFIED, size);
}

CUDA_MEMCPY3D upload(CUdeviceptr to, const void* from, std::size_t size) {
  return linear_copy(to, CU_MEMORYTYPE_DEVICE, address_of(from), CU_MEMORYTYPE_HOST, size);
}

CUDA_MEMCPY3D download(void* to, CUdeviceptr from, std::size_t size) {
  return linear_copy(address_of(to), CU_MEMORYTYPE_HOST, from, CU_MEMORYTYPE_DEVICE, size);
}

CUDA_MEMCPY3D device_copy(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return linear_copy(to, CU_MEMORYTYPE_DEVICE, from, CU_MEMORYTYPE_DEVICE, size);
}

CUDA_MEMCPY3D from_array(CUDA_MEMCPY3D copy, CUarray array, std::size_t offset) {
  copy.srcMemoryType = CU_MEMORYTYPE_ARRAY;
  copy.srcArray = array;
  copy.srcXInBytes = offset;
  return copy;
}

CUDA_MEMCPY3D to_array(CUDA_MEMCPY3D copy, CUarray array, std::size_t offset) {
  copy.dstMemoryType = CU_MEMORYTYPE_ARRAY;
  copy.dstArray = array;
  copy.dstXInBytes = offset;
  return copy;
}

CUDA_MEMCPY3D one_layer(const CUDA_MEMCPY2D& flat) {
  return {.srcXInBytes = flat.srcXInBytes,
          .srcY = flat.srcY,
          .srcMemoryType = flat.srcMemoryType,
          .srcHost = flat.srcHost,
          .srcDevice = flat.srcDevice,
          .srcArray = flat.srcArray,
          .srcPitch = flat.srcPitch,
          .dstXInBytes = flat.dstXInBytes,
          .dstY = flat.dstY,
          .dstMemoryType = flat.dstMemoryType,
          .dstHost = flat.dstHost,
          .dstDevice = flat.dstDevice,
          .dstArray = flat.dstArray,
          .dstPitch = flat.dstPitch,
          .WidthInBytes = flat.WidthInBytes,
          .Height = flat.Height,
          .Depth = 1};
}

void submit_set(const CUDA_MEMSET_NODE_PARAMS_v2& set, CUstream handle, Form form) {
  Stream& stream = usable_stream(handle);
  const Action action = set_action(set);
  if (set.width == 0 || set.height == 0) return;
  submit(stream, action);
  const bool on_host =
      is_kind(set.dst, MemoryKind::pinned) || is_kind(set.dst, MemoryKind::registered);
  if (form == Form::synchronous && on_host && !stream.capture) {
    synchronize(end_of(*stream.queue), stream.context());
  }
}

void submit_memory_operation(CUstream handle, CUstreamBatchMemOpType type, CUdeviceptr address,
                             cuuint64_t value, unsigned flags) {
  CUstreamBatchMemOpParams operation{};
  operation.waitValue = {.operation = type, .address = address, .value64 = value, .flags = flags};
  api::cuStreamBatchMemOp_v2(handle, 1, &operation, 0);  // A write has the same layout.
}

}  // namespace

Action copy_action(const CUDA_MEMCPY3D& given) {
  Action action{.params = {.type = CU_GRAPH_NODE_TYPE_MEMCPY}};
  action.params.memcpy.copyParams = given;
  const CUDA_MEMCPY3D copy = without_arrays(given);
  action.source = {start_of(copy.srcMemoryType, copy.srcHost, copy.srcDevice) +
                       (copy.srcZ * copy.srcHeight + copy.srcY) * copy.srcPitch + copy.srcXInBytes,
                   copy.srcPitch, copy.srcHeight};
  action.destination = {start_of(copy.dstMemoryType, copy.dstHost, copy.dstDevice) +
                            (copy.dstZ * copy.dstHeight + copy.dstY) * copy.dstPitch +
                            copy.dstXInBytes,
                        copy.dstPitch, copy.dstHeight};
  check_end(action, action.source, copy.srcMemoryType, given.srcMemoryType == CU_MEMORYTYPE_ARRAY);
  check_end(action, action.destination, copy.dstMemoryType,
            given.dstMemoryType == CU_MEMORYTYPE_ARRAY ||
                is_kind(action.source.start, MemoryKind::pinned));
  return action;
}

Action set_action(const CUDA_MEMSET_NODE_PARAMS_v2& set) {
  require(set.elementSize == 1 || set.elementSize == 2 || set.elementSize == 4);
  require(set.dst % set.elementSize == 0);
  if (set.width > 0 && set.height > 0) {
    require_range(set.dst, (set.height - 1) * set.pitch + set.width * set.elementSize,
                  CU_MEMORYTYPE_DEVICE);
  }
  Action action{.params = {.type = CU_GRAPH_NODE_TYPE_MEMSET}};
  action.params.memset = set;
  return action;
}

Action memory_operations_action(const CUstreamBatchMemOpParams* operations, unsigned count) {
  require(operations && count > 0);
  Action action{.params = {.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP}};
  action.memory_operations.assign(operations, operations + count);
  for (const auto& operation : action.memory_operations) {
    if (operation.operation == CU_STREAM_MEM_OP_BARRIER ||
        operation.operation == CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES) {
      continue;
    }
    require_range(operation.waitValue.address, sizeof(cuuint32_t), CU_MEMORYTYPE_DEVICE);
  }
  return action;
}

// Defines a call and its asynchronous twin, which takes a stream as well.
#define FAKE_BOTH_FORMS(name, async_name, submit_work, work, ...)                \
  void api::name(__VA_ARGS__) { submit_work(work, nullptr, Form::synchronous); } \
  void api::async_name(__VA_ARGS__, CUstream handle) {                           \
    submit_work(work, handle, Form::asynchronous);                               \
  }
#define FAKE_SETS(bits, Value)                                                                 \
  FAKE_BOTH_FORMS(cuMemsetD##bits##_v2, cuMemsetD##bits##Async, submit_set,                    \
                  (CUDA_MEMSET_NODE_PARAMS_v2{to, 0, value, sizeof value, width, 1}),          \
                  CUdeviceptr to, Value value, size_t width)                                   \
  FAKE_BOTH_FORMS(cuMemsetD2D##bits##_v2, cuMemsetD2D##bits##Async, submit_set,                \
                  (CUDA_MEMSET_NODE_PARAMS_v2{to, pitch, value, sizeof value, width, height}), \
                  CUdeviceptr to, size_t pitch, Value value, size_t width, size_t height)

FAKE_BOTH_FORMS(cuMemcpy, cuMemcpyAsync, submit_copy, unified_copy(to, from, size), CUdeviceptr to,
                CUdeviceptr from, size_t size)
FAKE_BOTH_FORMS(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, submit_copy, upload(to, from, size),
                CUdeviceptr to, const void* from, size_t size)
FAKE_BOTH_FORMS(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, submit_copy, download(to, from, size),
                void* to, CUdeviceptr from, size_t size)
FAKE_BOTH_FORMS(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, submit_copy, device_copy(to, from, size),
                CUdeviceptr to, CUdeviceptr from, size_t size)
FAKE_BOTH_FORMS(cuMemcpyPeer, cuMemcpyPeerAsync, submit_copy, device_copy(to, from, size),
                CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t size)
FAKE_BOTH_FORMS(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, submit_copy, one_layer(required(copy)),
                const CUDA_MEMCPY2D* copy)
FAKE_BOTH_FORMS(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, submit_copy, required(copy),
                const CUDA_MEMCPY3D* copy)
FAKE_BOTH_FORMS(cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2, submit_copy,
                to_array(upload(0, from, size), to, offset), CUarray to, size_t offset,
                const void* from, size_t size)
FAKE_BOTH_FORMS(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2, submit_copy,
                from_array(download(to, 0, size), from, offset), void* to, CUarray from,
                size_t offset, size_t size)
FAKE_SETS(8, unsigned char)
FAKE_SETS(16, unsigned short)
FAKE_SETS(32, unsigned)

void api::cuMemcpyDtoA_v2(CUarray to, size_t offset, CUdeviceptr from, size_t size) {
  submit_copy(to_array(device_copy(0, from, size), to, offset), nullptr, Form::synchronous);
}

void api::cuMemcpyAtoD_v2(CUdeviceptr to, CUarray from, size_t offset, size_t size) {
  submit_copy(from_array(device_copy(to, 0, size), from, offset), nullptr, Form::synchronous);
}

void api::cuMemcpyAtoA_v2(CUarray to, size_t to_offset, CUarray from, size_t offset, size_t size) {
  submit_copy(to_array(from_array(device_copy(0, 0, size), from, offset), to, to_offset), nullptr,
              Form::synchronous);
}

void api::cuStreamBatchMemOp_v2(CUstream handle, unsigned count,
                                CUstreamBatchMemOpParams* operations, unsigned) {
  Stream& stream = usable_stream(handle);
  submit(stream, memory_operations_action(operations, count));
}

void api::cuStreamWaitValue32_v2(CUstream on, CUdeviceptr at, cuuint32_t value, unsigned flags) {
  submit_memory_operation(on, CU_STREAM_MEM_OP_WAIT_VALUE_32, at, value, flags);
}

void api::cuStreamWaitValue64_v2(CUstream on, CUdeviceptr at, cuuint64_t value, unsigned flags) {
  submit_memory_operation(on, CU_STREAM_MEM_OP_WAIT_VALUE_64, at, value, flags);
}

void api::cuStreamWriteValue32_v2(CUstream on, CUdeviceptr at, cuuint32_t value, unsigned flags) {
  submit_memory_operation(on, CU_STREAM_MEM_OP_WRITE_VALUE_32, at, value, flags);
}

void api::cuStreamWriteValue64_v2(CUstream on, CUdeviceptr at, cuuint64_t value, unsigned flags) {
  submit_memory_operation(on, CU_STREAM_MEM_OP_WRITE_VALUE_64, at, value, flags);
}

}  // namespace fake
