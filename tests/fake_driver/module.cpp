#include "module.hpp"

#include <algorithm>
#include <cstdio>
#include <ranges>

#include "api.hpp"
#include "capture.hpp"
#include "context.hpp"
#include "pool.hpp"
#include "queue.hpp"
#include "settings.hpp"

namespace fake {
namespace {

auto& module_pool = *new Pool<Module, const void*>;
auto& library_pool = *new Pool<Module, const void*>;
auto& function_pool = *new Pool<Function, const void*>;

Module& module_of(const void* handle) {
  return required(module_pool.find(handle), CUDA_ERROR_INVALID_HANDLE);
}

Module& library_of(CUlibrary handle) {
  require(handle != nullptr, CUDA_ERROR_INVALID_HANDLE);
  return crash_unless(library_pool.find(handle));
}

bool is_library(const Module& module) { return !module.context && !module.library; }

void unload(Module& module) {
  if (module.context) module.context->modules.erase(&module);
  if (module.module) unload(*module.module);
  for (const auto& [name, function] : module.functions) function_pool.destroy(*function);
  (is_library(module) ? library_pool : module_pool).destroy(module);
}

Module& module_of_library(Module& library) {
  if (!library.module) {
    library.module = &module_pool.create();
    library.module->library = &library;
    library.module->signatures = library.signatures;
  }
  return *library.module;
}

// The kernel of this name, with the parameters that it has in an image that is not PTX.
Function built_in(const std::string& name) {
  if (name == "add_one") return {.kernel = Kernel::add_one, .parameters = {{0, 8}, {8, 4}}};
  if (name == "add_one_in_struct") {
    return {.kernel = Kernel::add_one_in_struct, .parameters = {{0, 24}}};
  }
  if (name == "spin_until") return {.kernel = Kernel::spin_until, .parameters = {{0, 8}}};
  return {};
}

Function& function_named(Module& module, const char* name) {
  require(name != nullptr);
  require(module.signatures.empty() || module.signatures.contains(name), CUDA_ERROR_NOT_FOUND);
  Function*& function = module.functions[name];
  if (!function) {
    function = &(function_pool.create() = built_in(name));
    function->name = name;
    function->module = &module;
    function->attributes[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024;
    if (!module.signatures.empty()) function->parameters = module.signatures.at(name);
  }
  return *function;
}

Function& function_with_kind(const void* handle, bool is_kernel) {
  Function& function = function_of(handle);
  require(is_library(*function.module) == is_kernel, CUDA_ERROR_INVALID_HANDLE,
          is_kernel ? "kernel is of wrong type, expected CUkernel and received CUfunction"
                    : "Cannot pass CUkernel handle to this API");
  return function;
}

Function& as_kernel(CUkernel handle) { return function_with_kind(handle, true); }

std::string read_image(const char* path) {
  require(path != nullptr);
  std::FILE* file = &required(std::fopen(path, "rb"), CUDA_ERROR_FILE_NOT_FOUND);
  std::string image;
  for (int byte = 0; (byte = std::fgetc(file)) > 0;) image += static_cast<char>(byte);
  std::fclose(file);
  return image;
}

void describe_parameter(const Function& function, size_t index, size_t* offset, size_t* size) {
  require(driver_version() >= 12040, CUDA_ERROR_NOT_SUPPORTED);
  require(index < function.parameters.size());
  put_if_asked(offset, function.parameters[index].offset);
  put_if_asked(size, function.parameters[index].size);
}

template <class Handle>
void enumerate(Module& module, Handle* out, unsigned room) {
  require(out != nullptr);
  for (const auto& [name, parameters] : module.signatures | std::views::take(room)) {
    *out++ = reinterpret_cast<Handle>(&function_named(module, name.c_str()));
  }
}

}  // namespace

Function& function_of(const void* function_or_kernel) {
  return required(function_pool.find(function_or_kernel), CUDA_ERROR_INVALID_HANDLE);
}

Function& as_function(CUfunction handle) { return function_with_kind(handle, false); }

void destroy_modules_of(Context& context) {
  while (!context.modules.empty()) unload(**context.modules.begin());
}

void api::cuModuleLoadData(CUmodule* out, const void* image) {
  Context& context = current_context().whole();
  require(out && image);
  wait_without_proof(context);
  Module& module = module_pool.create();
  module.context = &context;
  module.signatures = read_signatures(static_cast<const char*>(image));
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
  api::cuModuleLoadData(out, read_image(path).c_str());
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

void api::cuModuleGetFunctionCount(unsigned* out, CUmodule handle) {
  required(out) = module_of(handle).signatures.size();
}

void api::cuModuleEnumerateFunctions(CUfunction* out, unsigned room, CUmodule handle) {
  enumerate(module_of(handle), out, room);
}

void api::cuLibraryLoadData(CUlibrary* out, const void* image, CUjit_option*, void**, unsigned,
                            CUlibraryOption*, void**, unsigned) {
  require(out && image);
  Module& library = library_pool.create();
  library.signatures = read_signatures(static_cast<const char*>(image));
  *out = reinterpret_cast<CUlibrary>(&library);
}

void api::cuLibraryLoadFromFile(CUlibrary* out, const char* path, CUjit_option*, void**, unsigned,
                                CUlibraryOption*, void**, unsigned) {
  api::cuLibraryLoadData(out, read_image(path).c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
}

void api::cuLibraryUnload(CUlibrary handle) {
  Context* user = library_of(handle).last_user;
  forbid_as_unsafe();
  if (user) wait_until_idle(*user);
  unload(library_of(handle));
}

void api::cuLibraryGetKernel(CUkernel* out, CUlibrary handle, const char* name) {
  required(out) = reinterpret_cast<CUkernel>(&function_named(library_of(handle), name));
}

void api::cuLibraryGetKernelCount(unsigned* out, CUlibrary handle) {
  required(out) = library_of(handle).signatures.size();
}

void api::cuLibraryEnumerateKernels(CUkernel* out, unsigned room, CUlibrary handle) {
  enumerate(library_of(handle), out, room);
}

void api::cuLibraryGetModule(CUmodule* out, CUlibrary handle) {
  required(out) = reinterpret_cast<CUmodule>(&module_of_library(library_of(handle)));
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
  const Function& function = as_function(handle);
  if (function.module->context) function.module->context->require_no_fault();
  required(out) = function.name.c_str();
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
