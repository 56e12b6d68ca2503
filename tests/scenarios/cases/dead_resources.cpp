// Libraries, modules, functions, pools, arrays, physical allocations and contexts, once they are
// gone.
#include <algorithm>
#include <array>
#include <cstdlib>

#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/host/buffers.hpp"

using namespace scenarios;

namespace {

CUmemoryPool make_pool() {
  const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {CU_MEM_LOCATION_TYPE_DEVICE}};
  CUmemoryPool pool = nullptr;
  CHECK(cuMemPoolCreate(&pool, &properties));
  return pool;
}

constexpr CUDA_ARRAY3D_DESCRIPTOR square{16, 16, 0, CU_AD_FORMAT_FLOAT, 1, 0};

CUarray make_array() {
  CUarray array = nullptr;
  CHECK(cuArray3DCreate(&array, &square));
  return array;
}

CUmipmappedArray make_mipmapped_array() {
  CUmipmappedArray array = nullptr;
  CHECK(cuMipmappedArrayCreate(&array, &square, 2));
  return array;
}

CUresult copy_into(CUarray array) {
  const float value = 1;
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = CU_MEMORYTYPE_HOST;
  copy.srcHost = &value;
  copy.dstMemoryType = CU_MEMORYTYPE_ARRAY;
  copy.dstArray = array;
  copy.WidthInBytes = sizeof value;
  copy.Height = 1;
  return cuMemcpy2D(&copy);
}

constexpr std::size_t physical_bytes = 2 * mebibyte;

CUmemGenericAllocationHandle make_physical() {
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE}};
  CUmemGenericAllocationHandle handle = 0;
  CHECK(cuMemCreate(&handle, physical_bytes, &properties, 0));
  return handle;
}

CUdeviceptr reserve_range() {
  CUdeviceptr range = 0;
  CHECK(cuMemAddressReserve(&range, physical_bytes, 0, 0, 0));
  return range;
}

CUcontext make_context() {
  CUcontext context = nullptr;
  CHECK(cuCtxCreate(&context, nullptr, 0, 0));
  return context;
}

CUfunction function_of(CUmodule module) {
  CUfunction function = nullptr;
  CHECK(cuModuleGetFunction(&function, module, "do_nothing"));
  return function;
}

CUresult error_if(bool mistaken, CUresult error) { return mistaken ? error : CUDA_SUCCESS; }

// Without cuguard the second destroy crashes or, with Ending::fine, returns the same error.
template <class Handle>
void declare_destroyed_twice(const std::string& kind, Handle (*make)(), const char* maker,
                             CUresult (*destroy)(Handle), const char* call, Ending bare,
                             CUresult error) {
  Scenario("dead/" + kind + "/destroyed-twice")
      .bare(bare)
      .reports({"double-destroy", {call}, {"destroyed again", "destroyed", {"created", maker}}})
      .runs_with_twin([=](bool mistaken) {
        const Handle handle = make();
        if (mistaken) CHECK(destroy(handle));
        EXPECT(destroy(handle), error_if(mistaken, error));
      });

  // The driver soon gives out a dead handle's address again.
  Scenario("dead/" + kind + "/newcomers-are-alive").set("CUGUARD_LEAK_CHECK", "1").runs([=] {
    for (int round = 0; round < 4; ++round) CHECK(destroy(make()));
    make();
  });
}

// `get` takes a function from a library by one of the routes that there are.
void declare_launch_after_unload(const std::string& route, CUfunction (*get)(CUlibrary)) {
  Scenario("dead/function/of-an-unloaded-library/" + route)
      .reports({"use-after-destroy",
                {"cuLaunchKernel", "with its library, by cuLibraryUnload"},
                {"used", "destroyed", {"created", "load_kernel_library"}}})
      .runs_with_twin([=](bool mistaken) {
        CUlibrary library = load_kernel_library();
        CUfunction function = get(library);
        if (mistaken) CHECK(cuLibraryUnload(library));
        EXPECT(launch(function, nullptr), error_if(mistaken, CUDA_ERROR_INVALID_HANDLE));
      });
}

CUfunction as_kernel(CUlibrary library) { return kernel_of(library, "do_nothing"); }

CUfunction through_kernel(CUlibrary library) {
  CUfunction function = nullptr;
  CHECK(cuKernelGetFunction(&function, reinterpret_cast<CUkernel>(as_kernel(library))));
  return function;
}

CUfunction through_module(CUlibrary library) {
  CUmodule module = nullptr;
  CHECK(cuLibraryGetModule(&module, library));
  return function_of(module);
}

CUfunction through_sibling(CUlibrary library) {
  CUfunction sibling = nullptr;
  CHECK(cuKernelGetFunction(&sibling, reinterpret_cast<CUkernel>(kernel_of(library, "add_one"))));
  CUmodule module = nullptr;
  CHECK(cuFuncGetModule(&module, sibling));
  return function_of(module);
}

CUfunction by_enumeration(CUlibrary library) {
  std::array<CUkernel, 16> kernels{};
  CHECK(cuLibraryEnumerateKernels(kernels.data(), kernels.size(), library));
  const auto found = std::ranges::find_if(kernels, [](CUkernel each) {
    const char* name = "";
    CHECK(cuKernelGetName(&name, each));
    return std::string_view(name) == "do_nothing";
  });
  return reinterpret_cast<CUfunction>(*found);
}

void declare_code() {
  declare_launch_after_unload("kernel", as_kernel);
  declare_launch_after_unload("kernels-function", through_kernel);
  declare_launch_after_unload("modules-function", through_module);
  declare_launch_after_unload("siblings-module", through_sibling);
  declare_launch_after_unload("enumerated", by_enumeration);

  Scenario("dead/function/of-an-unloaded-module")
      .reports({"use-after-destroy",
                {"cuLaunchKernel", "with its module, by cuModuleUnload"},
                {"used", "destroyed", {"created", "load_kernels"}}})
      .runs_with_twin([](bool mistaken) {
        CUmodule module = load_kernels();
        CUfunction function = function_of(module);
        if (mistaken) CHECK(cuModuleUnload(module));
        EXPECT(launch(function, nullptr), error_if(mistaken, CUDA_ERROR_INVALID_HANDLE));
      });

  Scenario("dead/function/of-a-destroyed-context")
      .reports({"use-after-destroy",
                {"cuLaunchKernel", "with its context, by cuCtxDestroy"},
                {"used", "destroyed", "created"}})
      .runs_with_twin([](bool mistaken) {
        CUcontext context = make_context();
        CUfunction function = function_of(load_kernels());
        if (mistaken) CHECK(cuCtxDestroy(context));
        EXPECT(launch(function, nullptr), error_if(mistaken, CUDA_ERROR_INVALID_HANDLE));
      });

  Scenario("dead/function/kernel-outlives-a-reset").runs([] {
    CUlibrary library = load_kernel_library();
    CUfunction kernel = as_kernel(library);
    through_kernel(library);
    CHECK(cuDevicePrimaryCtxReset(0));
    use_device();
    CHECK(launch(kernel, nullptr));
    CHECK(launch(through_kernel(library), nullptr));
    CHECK(cuCtxSynchronize());
    CHECK(cuLibraryUnload(library));
  });

  Scenario("dead/library/used")
      .bare(Ending::unspecified)
      .reports({"use-after-destroy", {"cuLibraryGetKernel", "library #"}, {"used", "destroyed"}})
      .runs_with_twin([](bool mistaken) {
        CUlibrary library = load_kernel_library();
        if (mistaken) CHECK(cuLibraryUnload(library));
        CUkernel kernel = nullptr;
        EXPECT(cuLibraryGetKernel(&kernel, library, "do_nothing"),
               error_if(mistaken, CUDA_ERROR_INVALID_HANDLE));
      });

  Scenario("dead/module/unloaded-after-its-context-is-harmless").runs([] {
    CUcontext context = make_context();
    CUmodule module = load_kernels();
    CHECK(cuCtxDestroy(context));
    REQUIRE(cuModuleUnload(module) != CUDA_SUCCESS);
  });
}

void declare_memory_handles() {
  Scenario("dead/pool/allocated-from")
      .bare(Ending::crashes)
      .reports({"use-after-destroy", {"cuMemAllocFromPoolAsync", "pool #"}, {"used", "destroyed"}})
      .runs_with_twin([](bool mistaken) {
        CUmemoryPool pool = make_pool();
        if (mistaken) CHECK(cuMemPoolDestroy(pool));
        CUdeviceptr block = 0;
        EXPECT(cuMemAllocFromPoolAsync(&block, 4, pool, nullptr), refused_if(mistaken));
      });

  Scenario("dead/pool/default-may-take-its-address").runs([] {
    CHECK(cuMemPoolDestroy(make_pool()));
    CUmemoryPool pool = nullptr;
    CHECK(cuPointerGetAttribute(&pool, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
                                Buffer(Memory::pool).address));
    CHECK(cuMemPoolTrimTo(pool, 0));
  });

  Scenario("dead/pool/outlives-a-reset").runs([] {
    CUmemoryPool pool = make_pool();
    CHECK(cuDevicePrimaryCtxReset(0));
    use_device();
    CHECK(cuMemPoolDestroy(pool));
  });

  Scenario("dead/array/copied-into")
      .bare(Ending::unspecified)
      .reports({"use-after-destroy", {"cuMemcpy2D", "array #"}, {"used", "destroyed", "created"}})
      .runs_with_twin([](bool mistaken) {
        CUarray array = make_array();
        if (mistaken) CHECK(cuArrayDestroy(array));
        EXPECT(copy_into(array), error_if(mistaken, CUDA_ERROR_INVALID_HANDLE));
      });

  Scenario("dead/array/level-goes-with-its-parent")
      .bare(Ending::unspecified)
      .reports({"use-after-destroy", {"with its parent, by cuMipmappedArrayDestroy"}})
      .runs_with_twin([](bool mistaken) {
        CUmipmappedArray parent = make_mipmapped_array();
        CUarray level = nullptr;
        CHECK(cuMipmappedArrayGetLevel(&level, parent, 1));
        // The driver does nothing for a level's own destroy.
        CHECK(mistaken ? cuMipmappedArrayDestroy(parent) : cuArrayDestroy(level));
        EXPECT(copy_into(level), error_if(mistaken, CUDA_ERROR_INVALID_HANDLE));
      });

  // As the heap decides, the driver returns an error or crashes.
  Scenario("dead/array/destroyed-after-a-reset")
      .bare(Ending::unspecified)
      .reports({"double-destroy", {"with its context, by cuDevicePrimaryCtxReset"}})
      .runs_with_twin([](bool mistaken) {
        CUarray array = make_array();
        if (mistaken) CHECK(cuDevicePrimaryCtxReset(0));
        EXPECT(cuArrayDestroy(array), error_if(mistaken, CUDA_ERROR_INVALID_HANDLE));
      });

  Scenario("dead/array/used-after-a-reset")
      .bare(Ending::unspecified)
      .reports({"use-after-destroy", {"with its context, by cuDevicePrimaryCtxReset"}})
      .runs_with_twin([](bool mistaken) {
        CUarray array = make_array();
        if (mistaken) CHECK(cuDevicePrimaryCtxReset(0));
        use_device();
        EXPECT(copy_into(array), error_if(mistaken, CUDA_ERROR_INVALID_HANDLE));
      });

  // While one mapping remains, the driver accepts the released handle.
  Scenario("dead/physical/mapped")
      .bare(Ending::unspecified)
      .reports({"use-after-destroy", {"cuMemMap", "physical allocation #"}, {"used", "destroyed"}})
      .runs_with_twin([](bool mistaken) {
        const CUdeviceptr range = reserve_range();
        const CUdeviceptr first = reserve_range();
        const CUmemGenericAllocationHandle handle = make_physical();
        CHECK(cuMemMap(first, physical_bytes, 0, handle, 0));
        CHECK(cuMemRelease(handle));
        if (mistaken) CHECK(cuMemUnmap(first, physical_bytes));
        EXPECT(cuMemMap(range, physical_bytes, 0, handle, 0), refused_if(mistaken));
      });

  Scenario("dead/physical/each-retain-is-released")
      .reports({"double-destroy", {"cuMemRelease"}, {"destroyed again", "destroyed", "created"}})
      .runs_with_twin([](bool mistaken) {
        const CUdeviceptr range = reserve_range();
        CUmemGenericAllocationHandle handle = make_physical();
        CHECK(cuMemMap(range, physical_bytes, 0, handle, 0));
        CHECK(cuMemRelease(handle));
        for (int retain = 0; retain < 2; ++retain) {
          CHECK(cuMemRetainAllocationHandle(&handle, reinterpret_cast<void*>(range)));
        }
        CHECK(cuMemUnmap(range, physical_bytes));
        CHECK(cuMemRelease(handle));
        // It is still alive, so this failure is for another reason.
        EXPECT(cuMemMap(range + 1, physical_bytes, 0, handle, 0), CUDA_ERROR_INVALID_VALUE);
        CHECK(cuMemRelease(handle));
        if (mistaken) EXPECT(cuMemRelease(handle), CUDA_ERROR_INVALID_VALUE);
      });
}

void owner_lets_go() { CHECK(cuDevicePrimaryCtxRelease(0)); }

void declare_current_context() {
  // coreylowman/cudarc 160
  Scenario("dead/context/released-while-current")
      .reports({"use-after-destroy",
                {"cuMemFree while context #1 is current", "by cuDevicePrimaryCtxRelease"},
                {"used", {"destroyed", "owner_lets_go"}, {"created", "use_device"}}})
      .runs_with_twin([](bool mistaken) {
        const Buffer buffer;
        if (mistaken) owner_lets_go();
        EXPECT(buffer.release(), error_if(mistaken, CUDA_ERROR_CONTEXT_IS_DESTROYED));
      });

  Scenario("dead/context/destroyed-by-another-thread")
      .reports({"use-after-destroy",
                {"cuCtxSynchronize while context #2 is current", "by cuCtxDestroy"},
                {"used", from_another_thread("destroyed"), {"created", "make_context"}}})
      .runs_with_twin([](bool mistaken) {
        CUcontext context = make_context();
        if (mistaken) on_another_thread([&] { CHECK(cuCtxDestroy(context)); });
        EXPECT(cuCtxSynchronize(), error_if(mistaken, CUDA_ERROR_CONTEXT_IS_DESTROYED));
      });

  Scenario("dead/context/primary-blames-its-latest-end")
      .reports({"use-after-destroy", {"by cuDevicePrimaryCtxReset"}})
      .runs_with_twin([](bool mistaken) {
        owner_lets_go();
        use_device();
        if (mistaken) CHECK(cuDevicePrimaryCtxReset(0));
        EXPECT(cuCtxSynchronize(), error_if(mistaken, CUDA_ERROR_CONTEXT_IS_DESTROYED));
      });

  // What the CUDA runtime does after cudaDeviceReset.
  Scenario("dead/context/runtime-starts-it-again").runs([] {
    const void* table = nullptr;
    const CUuuid no_such_table{};
    REQUIRE(cuGetExportTable(&table, &no_such_table) != CUDA_SUCCESS);
    CHECK(cuDevicePrimaryCtxReset(0));
    EXPECT(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    use_device();
    CHECK(cuCtxSynchronize());
  });
}

}  // namespace

SCENARIOS {
  using enum Ending;
  declare_destroyed_twice("library", load_kernel_library, "load_kernel_library", cuLibraryUnload,
                          "cuLibraryUnload", crashes, CUDA_ERROR_INVALID_HANDLE);
  declare_destroyed_twice("module", load_kernels, "load_kernels", cuModuleUnload, "cuModuleUnload",
                          fine, CUDA_ERROR_INVALID_HANDLE);
  declare_destroyed_twice("pool", make_pool, "make_pool", cuMemPoolDestroy, "cuMemPoolDestroy",
                          crashes, CUDA_ERROR_INVALID_VALUE);
  declare_destroyed_twice("array", make_array, "make_array", cuArrayDestroy, "cuArrayDestroy",
                          crashes, CUDA_ERROR_INVALID_HANDLE);
  declare_destroyed_twice("mipmapped-array", make_mipmapped_array, "make_mipmapped_array",
                          cuMipmappedArrayDestroy, "cuMipmappedArrayDestroy", crashes,
                          CUDA_ERROR_INVALID_HANDLE);
  declare_destroyed_twice("physical", make_physical, "make_physical", cuMemRelease, "cuMemRelease",
                          fine, CUDA_ERROR_INVALID_VALUE);
  declare_destroyed_twice("context", make_context, "make_context", cuCtxDestroy, "cuCtxDestroy",
                          fine, CUDA_ERROR_INVALID_CONTEXT);
  declare_code();
  declare_memory_handles();
  declare_current_context();
}
