// Copies, sets, and the calls that allocate or describe memory.
#include "tests/stress/program.hpp"

namespace stress {
namespace {

// Rows that no other step reads or writes.
constexpr std::size_t pitch = 512;
CUdeviceptr source(const Program& p) { return p.memory + 2 * pitch; }
CUdeviceptr target(const Program& p) { return p.memory + 4 * pitch; }

void round_trip(Program& p) {
  CUstream stream = stream_of_any_kind(p);
  const std::uint32_t sent = p.random();
  CUdeviceptr memory;
  OK(cuMemAllocAsync(&memory, 8, stream));
  OK(cuMemcpyHtoDAsync(memory, &sent, 4, stream));
  OK(cuMemcpyAsync(memory + 4, memory, 4, stream));
  OK(cuMemcpyDtoHAsync(&p.host_word, memory + 4, 4, stream));
  OK(cuMemFreeAsync(memory, stream));
  OK(cuStreamSynchronize(stream));
  require(p.host_word == sent, "copies keep their order");
}

void transfer(Program& p) {
  CUstream stream = stream_of_any_kind(p);
  const CUdeviceptr from = source(p), to = target(p);
  const CUDA_MEMCPY3D solid = copy_parameters(p);
  const CUDA_MEMCPY2D flat{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                           .srcDevice = from,
                           .srcPitch = pitch,
                           .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                           .dstDevice = to,
                           .dstPitch = pitch,
                           .WidthInBytes = 16,
                           .Height = 2};
  p.one_of({
      CALL(cuMemcpy(to, from, 16)),
      CALL(cuMemcpyHtoD(to, &p.host_word, 4)),
      CALL(cuMemcpyDtoH(&p.host_word, from, 4)),
      CALL(cuMemcpyDtoD(to, from, 16)),
      CALL(cuMemcpyPeer(to, p.context, from, p.context, 16)),
      CALL(cuMemcpyPeerAsync(to, p.context, from, p.context, 16, stream)),
      CALL(cuMemcpy2D(&flat)),
      CALL(cuMemcpy2DUnaligned(&flat)),
      CALL(cuMemcpy2DAsync(&flat, stream)),
      CALL(cuMemcpy3D(&solid)),
      CALL(cuMemcpy3DAsync(&solid, stream)),
      CALL(cuMemsetD8(to, 1, 4)),
      CALL(cuMemsetD16(to, 1, 4)),
      CALL(cuMemsetD32(to, 1, 4)),
      CALL(cuMemsetD8Async(to, 1, 4, stream)),
      CALL(cuMemsetD16Async(to, 1, 4, stream)),
      CALL(cuMemsetD2D8(to, pitch, 1, 4, 2)),
      CALL(cuMemsetD2D16(to, pitch, 1, 4, 2)),
      CALL(cuMemsetD2D32(to, pitch, 1, 4, 2)),
      CALL(cuMemsetD2D8Async(to, pitch, 1, 4, 2, stream)),
      CALL(cuMemsetD2D16Async(to, pitch, 1, 4, 2, stream)),
      CALL(cuMemsetD2D32Async(to, pitch, 1, 4, 2, stream)),
  });
}

// The word is never anything but 1 once it has been written.
void write_and_wait(Program& p) {
  CUstream stream = some_stream(p);
  CUstreamBatchMemOpParams write = write_operation(p);
  const CUdeviceptr word = write.writeValue.address;
  p.one_of({
      [&] {
        OK(cuStreamWriteValue32(stream, word, 1, 0));
        OK(cuStreamWaitValue32(stream, word, 1, CU_STREAM_WAIT_VALUE_EQ));
      },
      [&] {
        OK(cuStreamWriteValue64(stream, word, 1, 0));
        OK(cuStreamWaitValue64(stream, word, 1, CU_STREAM_WAIT_VALUE_EQ));
      },
      CALL(cuStreamBatchMemOp(stream, 1, &write, 0)),
  });
}

void describe_memory(Program& p) {
  CUpointer_attribute managed = CU_POINTER_ATTRIBUTE_IS_MANAGED;
  unsigned alone = 0, listed = 0;
  void* slot = &listed;
  CUdeviceptr base;
  std::size_t size;
  OK(cuPointerGetAttribute(&alone, managed, target(p)));
  OK(cuPointerGetAttributes(1, &managed, &slot, target(p)));
  OK(cuMemGetAddressRange(&base, &size, target(p)));
  require(!alone && !listed && base == p.memory, "device memory is described as it is");
}

void use_pinned_memory(Program& p) {
  void* pinned;
  p.one_of({CALL(cuMemAllocHost(&pinned, 64)), CALL(cuMemHostAlloc(&pinned, 64, 0))});
  CUdeviceptr on_device;
  unsigned flags;
  OK(cuMemHostGetDevicePointer(&on_device, pinned, 0));
  OK(cuMemHostGetFlags(&flags, pinned));
  OK(cuMemcpyDtoH(pinned, source(p), 64));
  OK(cuMemFreeHost(pinned));
}

void register_memory(Program& p) {
  struct alignas(65536) Page {};
  const auto page = std::make_unique<Page>();
  OK(cuMemHostRegister(page.get(), sizeof(Page), 0));
  OK(cuMemHostUnregister(page.get()));
}

void allocate_rows(Program& p) {
  CUdeviceptr rows;
  std::size_t row_size;
  OK(cuMemAllocPitch(&rows, &row_size, 100, 2, 4));
  OK(cuMemFree(rows));
}

// The device goes back to its default pool when the current one is destroyed.
void tune_pool(Program& p, CUmemoryPool pool) {
  CUmemPoolProps properties = pool_properties();
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemAccess_flags flags;
  cuuint64_t threshold = 1 << 30;
  OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  OK(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  OK(cuMemPoolSetAccess(pool, &access, 1));
  OK(cuMemPoolGetAccess(&flags, pool, &properties.location));
  OK(cuMemPoolTrimTo(pool, 0));
  p.one_of({CALL(cuDeviceSetMemPool(0, pool)),
            CALL(cuMemSetMemPool(&properties.location, properties.allocType, pool))});
}

void use_pool(Program& p) {
  CUmemPoolProps properties = pool_properties();
  CUmemoryPool pool, own = nullptr;
  p.one_of({
      CALL(cuMemGetDefaultMemPool(&pool, &properties.location, properties.allocType)),
      CALL(cuMemGetMemPool(&pool, &properties.location, properties.allocType)),
      CALL(cuDeviceGetDefaultMemPool(&pool, 0)),
      CALL(cuDeviceGetMemPool(&pool, 0)),
      CALL(cuMemPoolCreate(&own, &properties)),
      CALL(cuMemPoolCreate(&own, &properties)),
  });
  if (own) tune_pool(p, own);
  CUstream stream = some_stream(p);
  CUdeviceptr memory;
  OK(cuMemAllocFromPoolAsync(&memory, 64, own ? own : pool, stream));
  OK(cuMemFreeAsync(memory, stream));
  OK(cuStreamSynchronize(stream));
  if (own) OK(cuMemPoolDestroy(own));
}

}  // namespace

CUDA_MEMCPY3D copy_parameters(const Program& p) {
  return {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
          .srcDevice = source(p),
          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
          .dstDevice = target(p),
          .WidthInBytes = 16,
          .Height = 1,
          .Depth = 1};
}

CUstreamBatchMemOpParams write_operation(const Program& p) {
  CUstreamBatchMemOpParams write{};
  write.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
  write.writeValue.address = p.memory + pitch;
  write.writeValue.value = 1;
  return write;
}

CUmemPoolProps pool_properties() {
  return {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
}

std::span<const Step> memory_steps() {
  static constexpr Step steps[] = {
      {round_trip, 1},
      {transfer, 4},
      {write_and_wait, 1},
      {describe_memory, 1},
      {seldom<use_pinned_memory, register_memory, allocate_rows, use_pool>, 1, Company::none},
  };
  return steps;
}

}  // namespace stress
