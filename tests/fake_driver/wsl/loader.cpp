// What libcuda.so.1 is on WSL: a loader that opens the driver by path and looks each call up in it.
// The resolver is passed on like any other call, so it answers with the inner driver's addresses.
#include <dlfcn.h>

#include <atomic>
#include <filesystem>

#include "cuda_abi.hpp"
#include "entry_points.hpp"

namespace {

// Found at load time, since the host may change its directory before its first call.
const auto& inner_path = *new std::filesystem::path([] {
  static const char in_this_file = 0;
  Dl_info self{};
  dladdr(&in_this_file, &self);
  return std::filesystem::absolute(self.dli_fname).replace_filename(FAKE_INNER_DRIVER);
}());

[[gnu::noinline]] void* inner_function(std::atomic<void*>& known, const char* symbol) {
  if (void* function = known.load()) return function;
  void* driver = dlopen(inner_path.c_str(), RTLD_NOW | RTLD_LOCAL);
  return known = driver ? dlsym(driver, symbol) : nullptr;
}

}  // namespace

#define FAKE_FORWARD(symbol, implementation, since, arity, rule)                              \
  FAKE_EXPORT(symbol, arity) {                                                                \
    static std::atomic<void*> known;                                                          \
    const auto inner = reinterpret_cast<decltype(&::symbol)>(inner_function(known, #symbol)); \
    return inner ? inner(FAKE_ARGUMENTS(symbol, arity)) : CUDA_ERROR_NO_DEVICE;               \
  }
FAKE_ENTRY_POINTS(FAKE_FORWARD)
