// An array is device memory with its rows one after another. It ends with its context.
#include <algorithm>
#include <unordered_set>

#include "api.hpp"
#include "capture.hpp"
#include "context.hpp"
#include "memory.hpp"
#include "pool.hpp"
#include "queue.hpp"

namespace fake {

// A mipmapped array has levels, and no memory of its own.
struct Array {
  CUDA_ARRAY3D_DESCRIPTOR shape{};
  Context* context = nullptr;
  CUdeviceptr memory = 0;
  std::vector<Array*> levels;
};

namespace {

auto& array_pool = *new Pool<Array, void*>;

Array& array_of(void* handle) {
  require(handle != nullptr, CUDA_ERROR_INVALID_HANDLE);
  require(array_pool.life(handle) != Life::lost_with_context, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return crash_unless(array_pool.find(handle));
}

std::size_t channel_size(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 4;
    default:
      fail(CUDA_ERROR_NOT_SUPPORTED);
  }
}

std::size_t row_size(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  return shape.Width * shape.NumChannels * channel_size(shape.Format);
}

std::size_t at_least_one(std::size_t extent) { return std::max<std::size_t>(extent, 1); }

Array& create_array(const CUDA_ARRAY3D_DESCRIPTOR& shape, Context& context) {
  require(shape.NumChannels == 1 || shape.NumChannels == 2 || shape.NumChannels == 4);
  const std::size_t size = row_size(shape) * at_least_one(shape.Height) * at_least_one(shape.Depth);
  const CUdeviceptr memory = allocate({MemoryKind::device, size, context.device, &context}).base;
  return array_pool.create() = {shape, &context, memory};
}

void destroy_array(Array& array, Life life = Life::freed) {
  for (Array* level : array.levels) destroy_array(*level, life);
  if (Allocation* memory = allocation_holding(array.memory)) release(*memory);
  array.context->arrays.erase(&array);
  array_pool.destroy(array, life);
}

// A level belongs to its mipmapped array, and destroying it does nothing.
void destroy_when_idle(void* handle) {
  Context& context = *array_of(handle).context;
  forbid_as_unsafe();
  wait_without_proof(context);
  if (context.arrays.contains(&array_of(handle))) destroy_array(array_of(handle));
}

void replace_array(CUmemorytype& type, CUarray handle, CUdeviceptr& address, std::size_t& pitch,
                   std::size_t& height) {
  if (type != CU_MEMORYTYPE_ARRAY) return;
  const Array& array = array_of(handle);
  type = CU_MEMORYTYPE_DEVICE;
  address = array.memory;
  pitch = row_size(array.shape);
  height = at_least_one(array.shape.Height);
}

}  // namespace

CUDA_MEMCPY3D without_arrays(CUDA_MEMCPY3D copy) {
  replace_array(copy.srcMemoryType, copy.srcArray, copy.srcDevice, copy.srcPitch, copy.srcHeight);
  replace_array(copy.dstMemoryType, copy.dstArray, copy.dstDevice, copy.dstPitch, copy.dstHeight);
  return copy;
}

void destroy_arrays_of(Context& context) {
  while (!context.arrays.empty()) destroy_array(**context.arrays.begin(), Life::lost_with_context);
}

void api::cuArray3DCreate_v2(CUarray* out, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  Context& context = context_for_unsafe_call().whole();
  require(out && shape);
  Array& array = create_array(*shape, context);
  context.arrays.insert(&array);
  *out = reinterpret_cast<CUarray>(&array);
}

void api::cuArrayCreate_v2(CUarray* out, const CUDA_ARRAY_DESCRIPTOR* flat) {
  const auto& [width, height, format, channels] = required(flat);
  const CUDA_ARRAY3D_DESCRIPTOR shape{width, height, 0, format, channels, 0};
  api::cuArray3DCreate_v2(out, &shape);
}

void api::cuArrayDestroy(CUarray handle) { destroy_when_idle(handle); }

void api::cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR* out, CUarray handle) {
  required(out) = array_of(handle).shape;
}

void api::cuArrayGetDescriptor_v2(CUDA_ARRAY_DESCRIPTOR* out, CUarray handle) {
  const CUDA_ARRAY3D_DESCRIPTOR& shape = array_of(handle).shape;
  required(out) = {shape.Width, shape.Height, shape.Format, shape.NumChannels};
}

void api::cuMipmappedArrayCreate(CUmipmappedArray* out, const CUDA_ARRAY3D_DESCRIPTOR* largest,
                                 unsigned count) {
  Context& context = context_for_unsafe_call().whole();
  require(out && largest);
  CUDA_ARRAY3D_DESCRIPTOR shape = *largest;
  std::vector<Array*> levels{&create_array(shape, context)};
  while (levels.size() < count && std::max({shape.Width, shape.Height, shape.Depth}) > 1) {
    for (std::size_t* extent : {&shape.Width, &shape.Height, &shape.Depth}) {
      if (*extent > 1) *extent /= 2;
    }
    levels.push_back(&create_array(shape, context));
  }
  Array& array = array_pool.create() = {*largest, &context, 0, std::move(levels)};
  context.arrays.insert(&array);
  *out = reinterpret_cast<CUmipmappedArray>(&array);
}

void api::cuMipmappedArrayGetLevel(CUarray* out, CUmipmappedArray handle, unsigned level) {
  const Array& array = array_of(handle);
  require(level < array.levels.size());
  required(out) = reinterpret_cast<CUarray>(array.levels[level]);
}

void api::cuMipmappedArrayDestroy(CUmipmappedArray handle) { destroy_when_idle(handle); }

}  // namespace fake
