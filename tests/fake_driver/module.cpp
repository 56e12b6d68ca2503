#include "module.hpp"

#include <algorithm>
#include <cstdio>

#include "api.hpp"
#include "capture.hpp"
#include "context.hpp"
#include "pool.hpp"
#include "queue.hpp"

namespace fake {
namespace {

auto& module_pool = *new Pool<Module, const void*>;
auto& function_pool = *new Pool<Function, const void*>;

Module& module_of(const void* handle) {
  return required(module_pool.find(handle), CUDA_ERROR_INVALID_HANDLE);
}

void unload(Module& module) {
  if (module.context) module.context->modules.erase(&module);
  if (module.module) unload(*module.module);
  for (const auto& [name, function] : module.functions) function_pool.destroy(*function);
  module_pool.destroy(module);
}

Module& module_of_library(Module& library) {
  if (!library.module) {
    library.module = &module_pool.create();
    library.module->library = &library;
  }
  return *library.module;
}

Function& function_named(Module& module, const char* name) {
  require(name != nullptr);
  Function*& function = module.functions[name];
  if (!function) {
    function = &function_pool.create();
    *function = {name, Kernel::unknown, &module, {{CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024}}};
    if (function->name == "add_one") function->kernel = Kernel::add_one;
    if (function->name == "spin_until") function->kernel = Kernel::spin_until;
  }
  return *function;
}

// The two kinds of handle are not interchangeable outside a launch.
Function& function_with_kind(const void* handle, bool is_kernel) {
  Function& function = function_of(handle);
  const bool in_library = !function.module->context && !function.module->library;
  require(in_library == is_kernel, CUDA_ERROR_INVALID_HANDLE);
  return function;
}

Function& as_function(CUfunction handle) { return function_with_kind(handle, false); }
Function& as_kernel(CUkernel handle) { return function_with_kind(handle, true); }

void require_file(const char* path) {
  require(path != nullptr);
  std::fclose(&required(std::fopen(path, "rb"), CUDA_ERROR_FILE_NOT_FOUND));
}

void describe_parameter(const Function& function, size_t index, size_t* offset, size_t* size) {
  const bool is_pointer = index == 0 && function.kernel != Kernel::unknown;
  require(is_pointer || (index == 1 && function.kernel == Kernel::add_one));
  put_if_asked(offset, is_pointer ? 0 : sizeof(CUdeviceptr));
  put_if_asked(size, is_pointer ? sizeof(CUdeviceptr) : sizeof(int));
}

}  // namespace

Function& function_of(const void* function_or_kernel) {
  return required(function_pool.find(function_or_kernel), CUDA_ERROR_INVALID_HANDLE);
}

void destroy_modules_of(Context& context) {
  while (!context.modules.empty()) unload(**context.modules.begin());
}

void api::cuModuleLoadData(CUmodule* out, const void* image) {
  Context& context = current_context().whole();
  require(out && image);
  Module& module = module_pool.create();
  module.context = &context;
  context.modules.insert(&module);
  *out = reinterpret_cast<CUmodule>(&module);
}

void api::cuModuleLoadDataEx(CUmodule* out, const void* image, unsigned, CUjit_option*, void**) {
  api::cuModuleLoadData(out, image);
}

void api::cuModuleLoadFatBinary(CUmodule* out, const void* image) {
  api::cuModuleLoadData(out, image);
}

void api::cuModuleLoad(CUmodule* out, const char* path) {
  require_file(path);
  api::cuModuleLoadData(out, path);
}

void api::cuModuleUnload(CUmodule handle) {
  Context& context = required(module_of(handle).context, CUDA_ERROR_NOT_PERMITTED);
  forbid_as_unsafe();
  wait_without_proof(context);
  unload(module_of(handle));
}

void api::cuModuleGetLoadingMode(CUmoduleLoadingMode* out) {
  required(out) = CU_MODULE_LAZY_LOADING;
}

void api::cuModuleGetFunction(CUfunction* out, CUmodule handle, const char* name) {
  required(out) = reinterpret_cast<CUfunction>(&function_named(module_of(handle), name));
}

void api::cuLibraryLoadData(CUlibrary* out, const void* image, CUjit_option*, void**, unsigned,
                            CUlibraryOption*, void**, unsigned) {
  require(out && image);
  *out = reinterpret_cast<CUlibrary>(&module_pool.create());
}

void api::cuLibraryLoadFromFile(CUlibrary* out, const char* path, CUjit_option*, void**, unsigned,
                                CUlibraryOption*, void**, unsigned) {
  require_file(path);
  api::cuLibraryLoadData(out, path, nullptr, nullptr, 0, nullptr, nullptr, 0);
}

void api::cuLibraryUnload(CUlibrary handle) {
  Module& library = module_of(handle);
  forbid_as_unsafe();
  unload(library);
}

void api::cuLibraryGetKernel(CUkernel* out, CUlibrary handle, const char* name) {
  required(out) = reinterpret_cast<CUkernel>(&function_named(module_of(handle), name));
}

void api::cuLibraryGetModule(CUmodule* out, CUlibrary handle) {
  required(out) = reinterpret_cast<CUmodule>(&module_of_library(module_of(handle)));
}

void api::cuKernelGetFunction(CUfunction* out, CUkernel handle) {
  const Function& kernel = as_kernel(handle);
  Module& module = module_of_library(*kernel.module);
  required(out) = reinterpret_cast<CUfunction>(&function_named(module, kernel.name.c_str()));
}

void api::cuKernelGetLibrary(CUlibrary* out, CUkernel handle) {
  required(out) = reinterpret_cast<CUlibrary>(as_kernel(handle).module);
}

void api::cuKernelGetName(const char** out, CUkernel handle) {
  required(out) = as_kernel(handle).name.c_str();
}

void api::cuKernelGetAttribute(int* out, CUfunction_attribute name, CUkernel handle, CUdevice) {
  required(out) = as_kernel(handle).attributes[name];
}

void api::cuKernelSetAttribute(CUfunction_attribute name, int value, CUkernel handle, CUdevice) {
  as_kernel(handle).attributes[name] = value;
}

void api::cuKernelGetParamInfo(CUkernel handle, size_t index, size_t* offset, size_t* size) {
  describe_parameter(as_kernel(handle), index, offset, size);
}

void api::cuFuncGetModule(CUmodule* out, CUfunction handle) {
  required(out) = reinterpret_cast<CUmodule>(as_function(handle).module);
}

void api::cuFuncGetName(const char** out, CUfunction handle) {
  required(out) = as_function(handle).name.c_str();
}

void api::cuFuncGetAttribute(int* out, CUfunction_attribute name, CUfunction handle) {
  required(out) = function_of(handle).attributes[name];
}

void api::cuFuncSetAttribute(CUfunction handle, CUfunction_attribute name, int value) {
  function_of(handle).attributes[name] = value;
}

void api::cuFuncGetParamInfo(CUfunction handle, size_t index, size_t* offset, size_t* size) {
  describe_parameter(as_function(handle), index, offset, size);
}

void api::cuFuncLoad(CUfunction handle) { as_function(handle); }

void api::cuOccupancyMaxActiveBlocksPerMultiprocessor(int* out, CUfunction handle, int threads,
                                                      size_t) {
  function_of(handle);
  require(threads > 0);
  required(out) = std::min(32, 2048 / threads);
}

}  // namespace fake
