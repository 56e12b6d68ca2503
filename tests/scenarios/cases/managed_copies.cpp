// Copies of managed memory behave under emulation as they do on a limited device, although the
// driver takes emulated memory for host memory.
#include <algorithm>
#include <numeric>

#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

constexpr std::size_t side = 8;
constexpr std::size_t size = side * side * side;

using Copy = CUresult (*)(char* to, char* from, CUstream stream);

char* allocate(bool managed) {
  CUdeviceptr address = 0;
  void* pinned = nullptr;
  CHECK(managed ? allocate_managed(&address, size, CU_MEM_ATTACH_GLOBAL)
                : cuMemAllocHost(&pinned, size));
  char* memory = managed ? reinterpret_cast<char*>(address) : static_cast<char*>(pinned);
  std::fill_n(memory, size, 0);
  return memory;
}

// Offsets and pitches that differ on the two sides.
template <class Box>
Box box(char* to, char* from) {
  Box copy{};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  copy.srcDevice = device_address(from);
  copy.dstDevice = device_address(to);
  copy.srcXInBytes = copy.dstY = 1;
  copy.dstXInBytes = copy.srcY = 2;
  copy.srcPitch = side;
  copy.dstPitch = side - 1;
  copy.WidthInBytes = copy.Height = 3;
  if constexpr (requires { copy.Depth; }) {
    copy.srcZ = 1;
    copy.dstZ = copy.Depth = 2;
    copy.srcHeight = side;
    copy.dstHeight = side - 2;
  }
  return copy;
}

// The same copy between two pinned buffers, which cuguard leaves alone, gives the right result.
void check_copy(Copy copy, bool to_managed, bool from_managed, CUstream stream) {
  char* to = allocate(to_managed);
  char* from = allocate(from_managed);
  char* expected = allocate(false);
  char* original = allocate(false);
  std::iota(original, original + 127, 1);
  std::reverse_copy(original, original + size / 2, original + size / 2);
  CHECK(copy(expected, original, stream));
  CHECK(cuStreamSynchronize(stream));
  CUdeviceptr on_device = 0;
  CHECK(cuMemAlloc(&on_device, size));
  CHECK(cuMemcpyHtoD(on_device, original, size));

  // The source is filled only once the work is released.
  const HeldWork work(stream);
  CHECK(cuMemcpyAsync(device_address(from), on_device, size, stream));
  CHECK(copy(to, from, stream));
  work.release();
  CHECK(cuStreamSynchronize(stream));
  REQUIRE(std::count(expected, expected + size, 0) < static_cast<int>(size));
  REQUIRE(std::equal(to, to + size, expected));

  // On an idle stream while the pages are closed.
  std::fill_n(to, size, 0);
  CHECK(do_nothing(make_stream()));
  CHECK(copy(to, from, stream));
  CHECK(cuCtxSynchronize());
  REQUIRE(std::equal(to, to + size, expected));
}

CUresult unified(char* to, char* from, CUstream stream) {
  return cuMemcpyAsync(device_address(to), device_address(from), size, stream);
}

void declare_for(Device device) {
  const auto scenario = [device](const std::string& name) {
    return Scenario("managed/copy/" + name + "/" + name_of(device)).on(device);
  };
  const auto declare = [&](const char* name, Copy copy, bool to_managed = true,
                           bool from_managed = true) {
    scenario(name).runs([=] { check_copy(copy, to_managed, from_managed, make_stream()); });
  };
  declare("unified", unified);
  declare("device-to-device", [](char* to, char* from, CUstream stream) {
    return cuMemcpyDtoDAsync(device_address(to), device_address(from), size, stream);
  });
  declare(
      "from-pinned",
      [](char* to, char* from, CUstream stream) {
        return cuMemcpyHtoDAsync(device_address(to), from, size, stream);
      },
      true, false);
  declare(
      "to-pinned",
      [](char* to, char* from, CUstream stream) {
        return cuMemcpyDtoHAsync(to, device_address(from), size, stream);
      },
      false, true);
  declare("peer", [](char* to, char* from, CUstream stream) {
    CUcontext context = current_context();
    return cuMemcpyPeerAsync(device_address(to), context, device_address(from), context, size,
                             stream);
  });
  declare("2d", [](char* to, char* from, CUstream stream) {
    const auto copy = box<CUDA_MEMCPY2D>(to, from);
    return cuMemcpy2DAsync(&copy, stream);
  });
  declare("3d", [](char* to, char* from, CUstream stream) {
    const auto copy = box<CUDA_MEMCPY3D>(to, from);
    return cuMemcpy3DAsync(&copy, stream);
  });
  scenario("legacy-stream").runs([] { check_copy(unified, true, true, nullptr); });

  scenario("beside-a-capture").runs([] {
    char* to = allocate(true);
    char* from = allocate(true);
    from[0] = 7;
    CUstream stream = make_stream();
    const HeldWork work(stream);
    CUstream origin = begin_capture();
    CHECK(unified(to, from, stream));
    CHECK(cuGraphDestroy(end_capture(origin)));
    work.release();
    CHECK(cuStreamSynchronize(stream));
    REQUIRE(to[0] == 7);
  });

  scenario("in-a-graph-while-closed").runs([] {
    volatile int* to = managed_int();
    volatile int* from = managed_int();
    CUstream origin = begin_capture();
    CHECK(add_one(origin, from));
    CHECK(cuMemcpyAsync(device_address(to), device_address(from), sizeof(int), origin));
    CHECK(add_one(origin, to));
    CUgraphExec executable = instantiate(end_capture(origin));
    CHECK(do_nothing(origin));
    CHECK(cuGraphLaunch(executable, origin));
    REQUIRE(!is_open(to));
    CHECK(cuStreamSynchronize(origin));
    REQUIRE(*to == 2);
  });
}

}  // namespace

SCENARIOS {
  declare_for(Device::limited);
  declare_for(Device::emulated);
}
