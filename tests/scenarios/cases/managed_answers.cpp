// The driver's answers about managed memory are the same on a limited device and under emulation.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

constexpr std::size_t size = 100'000;
constexpr CUmemLocation first_device{CU_MEM_LOCATION_TYPE_DEVICE, 0};

CUdeviceptr allocate() {
  CUdeviceptr address = 0;
  CHECK(allocate_managed(&address, size, CU_MEM_ATTACH_GLOBAL));
  return address;
}

template <class Value>
Value attribute(CUpointer_attribute which, CUdeviceptr address) {
  Value alone{}, listed{};
  CHECK(cuPointerGetAttribute(&alone, which, address));
  void* slot = static_cast<void*>(&listed);
  CHECK(cuPointerGetAttributes(1, &which, &slot, address));
  REQUIRE(alone == listed);
  return alone;
}

void check_attributes() {
  const CUdeviceptr base = allocate();
  const CUdeviceptr inside = base + size - 1;
  REQUIRE(attribute<unsigned>(CU_POINTER_ATTRIBUTE_IS_MANAGED, inside) == 1);
  REQUIRE(attribute<unsigned>(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, inside) == CU_MEMORYTYPE_DEVICE);
  REQUIRE(attribute<CUdeviceptr>(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, inside) == inside);
  REQUIRE(attribute<CUdeviceptr>(CU_POINTER_ATTRIBUTE_HOST_POINTER, inside) == inside);
  REQUIRE(attribute<CUdeviceptr>(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, inside) == base);
  REQUIRE(attribute<std::size_t>(CU_POINTER_ATTRIBUTE_RANGE_SIZE, inside) == size);
  REQUIRE(attribute<unsigned>(CU_POINTER_ATTRIBUTE_IS_MANAGED, device_address(pinned_int())) == 0);

  CUdeviceptr found_base = 0;
  std::size_t found_size = 0;
  CHECK(cuMemGetAddressRange(&found_base, &found_size, inside));
  REQUIRE(found_base == base && found_size == size);
}

// cuda.h: prefetching to a device, and preferring one, need concurrent managed access.
void check_hints() {
  const CUdeviceptr memory = allocate();
  EXPECT(cuMemPrefetchAsync(memory, size, first_device, 0, nullptr), CUDA_ERROR_INVALID_DEVICE);
  EXPECT(cuMemAdvise(memory, size, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, first_device),
         CUDA_ERROR_INVALID_DEVICE);
  CHECK(cuMemAdvise(memory, size, CU_MEM_ADVISE_SET_READ_MOSTLY, first_device));
  *reinterpret_cast<volatile int*>(memory) = 1;
}

void check_copies_while_closed() {
  const CUdeviceptr first = allocate(), second = allocate();
  const int sent = 41;
  int received = 0;
  CHECK(do_nothing(make_stream()));
  CHECK(cuMemcpyHtoD(first, &sent, sizeof sent));
  CHECK(add_one(nullptr, reinterpret_cast<volatile int*>(first)));
  CHECK(cuMemcpy(second, first, sizeof sent));
  CHECK(cuMemcpyDtoH(&received, second, sizeof received));
  REQUIRE(received == 42);
  CHECK(cuMemsetD32(second, 7, 1));
  CHECK(cuCtxSynchronize());
  REQUIRE(*reinterpret_cast<volatile int*>(second) == 7);
}

void check_allocation_and_free() {
  CUdeviceptr memory = 0;
  EXPECT(allocate_managed(&memory, size, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT(allocate_managed(&memory, size, CU_MEM_ATTACH_SINGLE), CUDA_ERROR_INVALID_VALUE);
  memory = allocate();
  EXPECT(cuStreamAttachMemAsync(nullptr, memory, 0, CU_MEM_ATTACH_SINGLE),
         CUDA_ERROR_INVALID_VALUE);
  EXPECT(cuMemFree(memory + 256), CUDA_ERROR_INVALID_VALUE);
  CHECK(add_one(make_stream(), reinterpret_cast<volatile int*>(memory)));
  CHECK(cuMemFree(memory));
  EXPECT(cuMemFree(memory), CUDA_ERROR_INVALID_VALUE);
  CHECK(cuCtxSynchronize());
}

void check_reset() {
  CHECK(add_one(make_stream(), managed_int()));
  CHECK(cuDevicePrimaryCtxReset(0));
  use_device();
  REQUIRE(*managed_int() == 0);
}

}  // namespace

SCENARIOS {
  for (const Device device : {Device::limited, Device::emulated}) {
    const auto scenario = [device](const std::string& name) {
      return Scenario("managed/answers/" + name + "/" + name_of(device)).on(device);
    };
    scenario("pointer-attributes").runs(check_attributes);
    scenario("prefetch-and-advise").needs(cuda_13).runs(check_hints);
    scenario("copies-while-closed").runs(check_copies_while_closed);
    scenario("allocation-and-free")
        .reports({"double-destroy", {"cuMemFree"}})
        .runs(check_allocation_and_free);
    scenario("reset-ends-all-work").runs(check_reset);
  }
}
