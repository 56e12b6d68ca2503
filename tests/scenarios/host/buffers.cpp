#include "tests/scenarios/host/buffers.hpp"

#include "tests/scenarios/os/os.hpp"

namespace scenarios {

Buffer::Buffer(Memory memory, std::size_t size) : kind(memory), bytes(size) {
  void* host = nullptr;
  switch (kind) {
    case Memory::device:
      CHECK(cuMemAlloc(&address, bytes));
      break;
    case Memory::pool:
      CHECK(cuMemAllocAsync(&address, bytes, CU_STREAM_PER_THREAD));
      break;
    case Memory::mapped:
      CHECK(cuMemAddressReserve(&address, bytes, 0, 0, 0));
      map();
      break;
    case Memory::managed:
      CHECK(allocate_managed(&address, bytes, CU_MEM_ATTACH_GLOBAL));
      break;
    case Memory::pinned:
      CHECK(cuMemHostAlloc(&host, bytes, CU_MEMHOSTALLOC_DEVICEMAP));
      break;
    case Memory::registered:
    case Memory::pageable:
      host = os::map_pages(bytes);
      REQUIRE(host != nullptr);
      if (kind == Memory::registered) CHECK(cuMemHostRegister(host, bytes, 0));
      break;
  }
  if (host == nullptr) {
    write_int(address, 0);
  } else {
    address = device_address(host);
    *on_host() = 0;
  }
}

CUresult Buffer::release() const {
  switch (kind) {
    case Memory::device:
    case Memory::managed:
      return cuMemFree(address);
    case Memory::pool:
      return cuMemFreeAsync(address, CU_STREAM_PER_THREAD);
    case Memory::mapped:
      return cuMemUnmap(address, bytes);
    case Memory::pinned:
      return cuMemFreeHost(on_host());
    case Memory::registered:
      return cuMemHostUnregister(on_host());
    case Memory::pageable:
      os::unmap_pages(on_host(), bytes);
  }
  return CUDA_SUCCESS;
}

void Buffer::map() const {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemGenericAllocationHandle physical = 0;
  CHECK(cuMemCreate(&physical, bytes, &properties, 0));
  CHECK(cuMemMap(address, bytes, 0, physical, 0));
  CHECK(cuMemRelease(physical));  // the mapping keeps it alive
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CHECK(cuMemSetAccess(address, bytes, &access, 1));
}

int read_int(CUdeviceptr address) {
  int value = -1;
  CHECK(cuMemcpyAsync(device_address(&value), address, sizeof value, CU_STREAM_PER_THREAD));
  CHECK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
  return value;
}

void write_int(CUdeviceptr address, int value) {
  CHECK(cuMemsetD32Async(address, value, 1, CU_STREAM_PER_THREAD));
  CHECK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
}

bool is_allocated(CUdeviceptr address) {
  CUmemorytype type{};
  return cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) == CUDA_SUCCESS;
}

CUdeviceptr source_of_one() {
  static const CUdeviceptr source = [] {
    const Buffer buffer;
    write_int(buffer.address, 1);
    return buffer.address;
  }();
  return source;
}

CUresult write_by_kernel(CUstream stream, CUdeviceptr address) {
  return add_one(stream, reinterpret_cast<int*>(address));
}

CUresult write_by_copy(CUstream stream, CUdeviceptr address) {
  return cuMemcpyAsync(address, source_of_one(), sizeof(int), stream);
}

CUresult write_by_set(CUstream stream, CUdeviceptr address) {
  return cuMemsetD32Async(address, 1, 1, stream);
}

CUresult write_by_struct(CUstream stream, CUdeviceptr address, CUdeviceptr unused) {
  struct {
    int count, padding;
    CUdeviceptr address, unused;
  } job{1, 0, address, unused};
  void* arguments[] = {&job};
  return launch(kernel("add_one_in_struct"), stream, arguments);
}

CUgraph capture_graph(const std::function<CUresult(CUstream)>& work) {
  source_of_one();  // its first call allocates, which a capture forbids
  CUstream stream = begin_capture();
  CHECK(work(stream));
  CUgraph graph = end_capture(stream);
  CHECK(cuStreamDestroy(stream));
  return graph;
}

CUgraph capture_graph(Writer writer, CUdeviceptr address) {
  return capture_graph([=](CUstream stream) { return writer(stream, address); });
}

CUgraphExec into_executable(CUgraph graph) {
  CUgraphExec executable = instantiate(graph);
  CHECK(cuGraphDestroy(graph));
  return executable;
}

CUresult replay(CUgraphExec executable) {
  const CUresult launched = cuGraphLaunch(executable, CU_STREAM_PER_THREAD);
  CHECK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
  return launched;
}

}  // namespace scenarios
