// A program that starts without the driver, and loads it in the way that its argument names.
#include <cuda.h>
#include <windows.h>

#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "tests/scenarios/cases/windows/helpers/crash.hpp"

namespace {

void require(bool holds) {
  if (!holds) std::exit(1);
}

template <class Function>
Function* find(HMODULE library, const char* name) {
  void* address = reinterpret_cast<void*>(GetProcAddress(library, name));
  require(address != nullptr);
  return reinterpret_cast<Function*>(address);
}

// As the CUDA runtime does: one lookup by symbol, and the rest through the resolver.
void use_a_stream(HMODULE driver) {
  const auto resolver = find<decltype(cuGetProcAddress_v2)>(driver, "cuGetProcAddress_v2");
  const auto call = [&]<class... Arguments>(const char* name, Arguments... arguments) {
    void* function = nullptr;
    require(resolver(name, &function, 12000, 0, nullptr) == CUDA_SUCCESS);
    return reinterpret_cast<CUresult (*)(Arguments...)>(function)(arguments...);
  };
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  call("cuInit", 0U);
  call("cuDevicePrimaryCtxRetain", &context, 0);
  call("cuCtxSetCurrent", context);
  call("cuStreamCreate", &stream, 0U);
  require(call("cuStreamDestroy", stream) == CUDA_SUCCESS);
  if (std::getenv("CLIENT_MISTAKEN") == std::string_view("1")) {
    const auto destroy = find<decltype(cuStreamDestroy)>(driver, "cuStreamDestroy_v2");
    require(destroy(stream) == CUDA_ERROR_INVALID_HANDLE);
  }
}

}  // namespace

int wmain(int, wchar_t** argv) {
  end_at_any_fault();
  require(GetModuleHandleA("nvcuda.dll") == nullptr);
  const std::string way = std::filesystem::path(argv[1]).string();
  if (way == "after-another") {
    const auto folder = std::filesystem::absolute(argv[0]).parent_path() / "other-driver";
    HMODULE other = LoadLibraryW((folder / "nvcuda.dll").c_str());
    require(other != nullptr && FreeLibrary(other) != FALSE);
  }
  if (way == "before-a-library") LoadLibraryA("nvcuda.dll");
  if (way.ends_with("a-library")) {
    find<void()>(LoadLibraryA("cuguard-scenarios-client.dll"), "client_main")();
  } else {
    use_a_stream(LoadLibraryA("nvcuda.dll"));
  }
  return 0;
}
