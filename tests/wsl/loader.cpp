// What libcuda.so.1 is on WSL: a loader that opens the driver by path and looks each call up in it.
// The resolver is passed on like any other call, so it answers with the inner driver's addresses.
// All lookups are made at load time, so that no call disturbs the host's dlerror.
#include <dlfcn.h>

#include <filesystem>

#include "cuda_abi.hpp"
#include "entry_points.hpp"

namespace {

void* open_inner_driver() {
  static const char in_this_file = 0;
  Dl_info self{};
  dladdr(&in_this_file, &self);
  const auto path = std::filesystem::absolute(self.dli_fname).replace_filename(FAKE_INNER_DRIVER);
  return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* const inner_driver = open_inner_driver();

void* inner_function(const char* symbol) {
  return inner_driver ? dlsym(inner_driver, symbol) : nullptr;
}

}  // namespace

#define FAKE_FORWARD(symbol, implementation, since, arity, rule)                \
  static void* const inner_##symbol = inner_function(#symbol);                  \
  FAKE_EXPORT(symbol, arity) {                                                  \
    const auto inner = reinterpret_cast<decltype(&::symbol)>(inner_##symbol);   \
    return inner ? inner(FAKE_ARGUMENTS(symbol, arity)) : CUDA_ERROR_NO_DEVICE; \
  }
FAKE_ENTRY_POINTS(FAKE_FORWARD)
