#include "tests/stress/resources.hpp"

#include <new>

namespace stress {
namespace {

constexpr std::size_t small_size = 1024;
constexpr std::size_t registered_size = 65536;  // the largest page of any host

constexpr char adding_ptx[] = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry add_one(.param .u64 p, .param .u32 n) {
  .reg .b64 %word;
  ld.param.u64 %word, [p];
  red.add.u32 [%word], 1;
  ret;
}
.visible .entry add_one_in_struct(.param .align 8 .b8 s[24]) {
  .reg .b64 %word;
  ld.param.u64 %word, [s+8];
  red.add.u32 [%word], 1;
  ret;
}
)";

void* host_pointer(const Resource& memory) { return reinterpret_cast<void*>(memory.base); }

void map_new_memory(Program& p, CUdeviceptr base) {
  const CUmemAllocationProp properties = physical_properties();
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle physical;
  OK(cuMemCreate(&physical, granule, &properties, 0));
  OK(cuMemMap(base, granule, 0, physical, 0));
  OK(cuMemRelease(physical));
  OK(cuMemSetAccess(base, granule, &access, 1));
}

// Returns the size.
std::size_t allocate_memory(Program& p, Resource& memory, CUstream stream) {
  void* host = nullptr;
  switch (memory.kind) {
    case Kind::small:
      OK(cuMemAlloc(&memory.base, small_size));
      return small_size;
    case Kind::large:
      OK(cuMemAlloc(&memory.base, granule));
      return granule;
    case Kind::pooled:
      OK(cuMemAllocAsync(&memory.base, small_size, stream));
      return small_size;
    case Kind::mapped:
      OK(cuMemAddressReserve(&memory.base, granule, 0, 0, 0));
      map_new_memory(p, memory.base);
      return granule;
    case Kind::pinned:
      OK(cuMemAllocHost(&host, small_size));
      break;
    default:
      host = operator new(registered_size, std::align_val_t{registered_size});
      OK(cuMemHostRegister(host, registered_size, 0));
  }
  memory.base = reinterpret_cast<CUdeviceptr>(host);
  return small_size;
}

void set_word(Program& p, Resource& memory, CUstream stream) {
  memory.value = p.below(1000);
  OK(cuMemsetD32Async(memory.word, memory.value, 1, stream));
}

// A launch takes a library's kernel in place of a function.
CUfunction function_in_library(Program& p, const Resource& code, const char* name) {
  CUkernel kernel;
  OK(cuLibraryGetKernel(&kernel, code.library, name));
  auto function = reinterpret_cast<CUfunction>(kernel);
  if (!code.as_kernels) OK(cuKernelGetFunction(&function, kernel));
  return function;
}

}  // namespace

CUmemAllocationProp physical_properties() {
  return {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
}

Resource make_resource(Program& p, Kind kind, CUstream stream) {
  Resource made{kind};
  if (made.is_memory()) {
    const std::size_t words = allocate_memory(p, made, stream) / sizeof made.value;
    const std::size_t places[] = {0, p.below(words), words - 1};
    made.word = made.base + sizeof made.value * places[p.below(3)];
    set_word(p, made, stream);
  } else if (kind == Kind::module) {
    p.one_of({CALL(cuModuleLoadData(&made.module, adding_ptx)),
              CALL(cuModuleLoadDataEx(&made.module, adding_ptx, 0, nullptr, nullptr))});
    OK(cuModuleGetFunction(&made.add_one, made.module, "add_one"));
    OK(cuModuleGetFunction(&made.add_one_in_struct, made.module, "add_one_in_struct"));
  } else if (kind == Kind::library) {
    OK(cuLibraryLoadData(&made.library, adding_ptx, nullptr, nullptr, 0, nullptr, nullptr, 0));
    made.as_kernels = p.one_in(2);
    made.add_one = function_in_library(p, made, "add_one");
    made.add_one_in_struct = function_in_library(p, made, "add_one_in_struct");
  } else {
    made.event = new_event(p);
  }
  return made;
}

void destroy_resource(Program& p, Resource& resource, CUstream stream) {
  resource.alive = false;
  switch (resource.kind) {
    case Kind::small:
    case Kind::large:
    case Kind::pooled:
      return p.one_of(
          {CALL(cuMemFree(resource.base)), CALL(cuMemFreeAsync(resource.base, stream))});
    case Kind::mapped:
      OK(cuMemUnmap(resource.base, granule));
      return OK(cuMemAddressFree(resource.base, granule));
    case Kind::pinned:
      return OK(cuMemFreeHost(host_pointer(resource)));
    case Kind::registered:
      OK(cuMemHostUnregister(host_pointer(resource)));
      return operator delete(host_pointer(resource), std::align_val_t{registered_size});
    case Kind::module:
      return OK(cuModuleUnload(resource.module));
    case Kind::library:
      return OK(cuLibraryUnload(resource.library));
    case Kind::event:
      return OK(cuEventDestroy(resource.event));
  }
}

void map_again(Program& p, Resource& memory, CUstream stream) {
  OK(cuMemUnmap(memory.base, granule));
  map_new_memory(p, memory.base);
  set_word(p, memory, stream);
}

// The hosts are little-endian, so a word that holds 1 also serves as the int n.
AddOne::AddOne(const Resource& code, CUdeviceptr word, Passing passing)
    : node{nullptr, 1, 1, 1, 1, 1, 1}, function_(code.add_one), words_{word, 1, 0} {
  if (passing == Passing::in_struct) {
    function_ = code.add_one_in_struct;
    std::swap(words_[0], words_[1]);
  }
  if (code.as_kernels) {
    node.kern = reinterpret_cast<CUkernel>(function_);
  } else {
    node.func = function_;
  }
  if (passing == Passing::packed) {
    node.extra = extra_;
  } else {
    node.kernelParams = arguments_;
  }
}

void AddOne::launch(Program& p, CUstream stream) const {
  OK(cuLaunchKernel(function_, 1, 1, 1, 1, 1, 1, 0, stream, node.kernelParams, node.extra));
}

}  // namespace stress
