// Each device describes itself as an H100.
#include <cstdio>
#include <cstring>

#include "api.hpp"
#include "context.hpp"
#include "settings.hpp"

namespace fake {
namespace {

int device_attribute(CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
      return !settings().limited[device];
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return device + 1;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return 9;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return device_multiprocessors;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
      return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return 2048;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
      return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return 49152;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY:
      return 65536;
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR:
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_HOST_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
      return 1;
    default:
      require(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX);
      return 0;
  }
}

}  // namespace

void require_device(CUdevice device) {
  require(device >= 0 && device < std::ssize(settings().limited), CUDA_ERROR_INVALID_DEVICE);
}

void api::cuDriverGetVersion(int* out) { required(out) = driver_version(); }
void api::cuDeviceGetCount(int* out) {
  required(out) = static_cast<int>(settings().limited.size());
}

void api::cuDeviceGet(CUdevice* out, int ordinal) {
  require_device(ordinal);
  required(out) = ordinal;
}

void api::cuDeviceGetName(char* out, int size, CUdevice device) {
  require_device(device);
  require(out && size > 0);
  std::snprintf(out, size, "Fake CUDA device %d", device);
}

void api::cuDeviceGetPCIBusId(char* out, int size, CUdevice device) {
  require_device(device);
  require(out && size > 0);
  std::snprintf(out, size, "0000:%02X:00.0",
                device_attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device));
}

void api::cuDeviceGetUuid_v2(CUuuid* out, CUdevice device) {
  require_device(device);
  std::memcpy(required(out).bytes, "fake CUDA device", sizeof out->bytes);
  out->bytes[sizeof out->bytes - 1] = static_cast<char>(device);
}

void api::cuDeviceTotalMem_v2(size_t* out, CUdevice device) {
  require_device(device);
  required(out) = device_memory;
}

void api::cuDeviceGetAttribute(int* out, CUdevice_attribute attribute, CUdevice device) {
  require_device(device);
  required(out) = device_attribute(attribute, device);
}

void api::cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
  api::cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  api::cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

void api::cuDeviceCanAccessPeer(int* out, CUdevice device, CUdevice peer) {
  require_device(device);
  require_device(peer);
  required(out) = device != peer;
}

}  // namespace fake
