// Modules, libraries, arrays and virtual memory: each is made, used, described and destroyed.
#include "tests/stress/idle_kernel.hpp"
#include "tests/stress/resources.hpp"

namespace stress {
namespace {

constexpr CUDA_ARRAY3D_DESCRIPTOR one_row{16, 0, 0, CU_AD_FORMAT_UNSIGNED_INT32, 1, 0};

void load_module(Program& p) {
  CUmodule module, owner;
  CUfunction function;
  unsigned count;
  EXPECT(CUDA_ERROR_FILE_NOT_FOUND, cuModuleLoad(&module, "no such file"));
  p.one_of({CALL(cuModuleLoadData(&module, idle_kernel_ptx)),
            CALL(cuModuleLoadFatBinary(&module, idle_kernel_ptx))});
  EXPECT(CUDA_ERROR_NOT_FOUND, cuModuleGetFunction(&function, module, "absent"));
  OK(cuModuleGetFunctionCount(&count, module));
  OK(cuModuleEnumerateFunctions(&function, 1, module));
  OK(cuFuncGetModule(&owner, function));
  require(count == 1 && owner == module, "a function knows its module");
  OK(cuModuleUnload(module));
}

void load_library(Program& p) {
  CUlibrary library, owner;
  CUmodule module;
  CUkernel kernel;
  unsigned count;
  EXPECT(CUDA_ERROR_FILE_NOT_FOUND,
         cuLibraryLoadFromFile(&library, "no such file", nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuLibraryLoadData(&library, idle_kernel_ptx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuLibraryGetKernelCount(&count, library));
  OK(cuLibraryEnumerateKernels(&kernel, 1, library));
  OK(cuKernelGetLibrary(&owner, kernel));
  OK(cuLibraryGetModule(&module, library));
  require(count == 1 && owner == library, "a kernel knows its library");
  OK(cuLibraryUnload(library));
}

void pass_word_through(Program& p, CUarray array) {
  const std::uint32_t sent = p.random();
  CUstream stream = p.blocking_stream;
  const Resource memory = make_resource(p, Kind::small, stream);
  p.one_of({CALL(cuMemcpyHtoA(array, 0, &sent, 4)),
            CALL(cuMemcpyHtoAAsync(array, 0, &sent, 4, stream))});
  OK(cuMemcpyAtoA(array, 4, array, 0, 4));
  OK(cuMemcpyAtoD(memory.word, array, 4, 4));
  OK(cuMemcpyDtoA(array, 8, memory.word, 4));
  p.one_of({CALL(cuMemcpyAtoH(&p.host_word, array, 8, 4)),
            CALL(cuMemcpyAtoHAsync(&p.host_word, array, 8, 4, stream))});
  OK(cuStreamSynchronize(stream));
  require(p.host_word == sent, "an array keeps what is copied to it");
  OK(cuMemFree(memory.base));
}

void use_array(Program& p) {
  CUarray array = new_array(p);
  CUDA_ARRAY_DESCRIPTOR flat;
  CUDA_ARRAY3D_DESCRIPTOR solid;
  OK(cuArrayGetDescriptor(&flat, array));
  OK(cuArray3DGetDescriptor(&solid, array));
  require(flat.Width == one_row.Width && solid.Width == one_row.Width, "an array keeps its shape");
  pass_word_through(p, array);
  OK(cuArrayDestroy(array));
}

void use_mipmapped_array(Program& p) {
  CUmipmappedArray levels;
  CUarray level;
  const unsigned index = p.below(2);
  OK(cuMipmappedArrayCreate(&levels, &one_row, 2));
  OK(cuMipmappedArrayGetLevel(&level, levels, index));
  pass_word_through(p, level);
  OK(cuMipmappedArrayDestroy(levels));
}

// The memory outlasts its first mapping and its first handle.
void move_mapping(Program& p) {
  CUstream stream = p.blocking_stream;
  const Resource memory = make_resource(p, Kind::mapped, stream);
  CUmemAllocationProp properties;
  CUmemGenericAllocationHandle physical;
  CUdeviceptr second;
  std::size_t size;
  unsigned long long flags;
  OK(cuMemRetainAllocationHandle(&physical, reinterpret_cast<void*>(memory.word)));
  OK(cuMemGetAllocationPropertiesFromHandle(&properties, physical));
  OK(cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  OK(cuMemGetAccess(&flags, &properties.location, memory.base));
  const CUmemAccessDesc access{properties.location, static_cast<CUmemAccess_flags>(flags)};
  OK(cuStreamSynchronize(stream));
  OK(cuMemUnmap(memory.base, size));
  OK(cuMemAddressReserve(&second, size, 0, 0, 0));
  OK(cuMemMap(second, size, 0, physical, 0));
  OK(cuMemSetAccess(second, size, &access, 1));
  OK(cuMemcpyDtoH(&p.host_word, second + (memory.word - memory.base), 4));
  require(p.host_word == memory.value, "physical memory keeps its contents");
  OK(cuMemUnmap(second, size));
  OK(cuMemRelease(physical));
  for (const CUdeviceptr base : {memory.base, second}) OK(cuMemAddressFree(base, size));
}

}  // namespace

CUarray new_array(Program& p) {
  const CUDA_ARRAY_DESCRIPTOR flat{one_row.Width, 0, one_row.Format, 1};
  CUarray array;
  p.one_of({CALL(cuArrayCreate(&array, &flat)), CALL(cuArray3DCreate(&array, &one_row))});
  return array;
}

std::span<const Step> resource_steps() {
  static constexpr Step steps[] = {
      {seldom<load_module, load_library, use_array, use_mipmapped_array, move_mapping>, 2,
       Company::none},
  };
  return steps;
}

}  // namespace stress
