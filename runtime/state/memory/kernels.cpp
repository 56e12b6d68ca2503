#include "runtime/state/memory/kernels.hpp"

#include "runtime/driver/own_calls.hpp"
#include "runtime/stacks/symbols.hpp"
#include "runtime/state/memory/memory.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard {
namespace {

struct KernelWatcher : Watcher {
  std::shared_ptr<Kernel> kernel;

  void on_death(const Record& record) override {
    Locked<Memory>()->bury(kernel->code, record.death);
  }
};

// A launch takes either a CUfunction or a CUkernel, and each has a query of its own.
std::vector<ArgumentWord> argument_words(CUfunction function) {
  std::size_t offset = 0;
  std::size_t size = 0;
  const auto ask_function = [&](std::size_t index) {
    return DRIVER(cuFuncGetParamInfo)(function, index, &offset, &size);
  };
  const bool is_function = ask_function(0) != CUDA_ERROR_INVALID_HANDLE;
  const auto ask = [&](std::size_t index) {
    auto* kernel = reinterpret_cast<CUkernel>(function);
    return is_function ? ask_function(index)
                       : DRIVER(cuKernelGetParamInfo)(kernel, index, &offset, &size);
  };
  constexpr std::size_t word = sizeof(std::uintptr_t);
  std::vector<ArgumentWord> words;
  for (std::uint16_t index = 0; ask(index) == CUDA_SUCCESS; ++index) {
    for (std::size_t at = (offset + word - 1) / word * word; at + word <= offset + size;
         at += word) {
      words.push_back({index, static_cast<std::uint16_t>(at - offset),
                       static_cast<std::uint16_t>(at), size == word});
    }
  }
  return words;
}

}  // namespace

std::string Kernel::name() const {
  return mangled_name.empty() ? "a kernel" : os::short_name(mangled_name.c_str());
}

std::shared_ptr<Kernel> kernel_of(CUfunction function) {
  if (const Registry registry(Kind::function, function);
      const Record* record = registry.find_live(Kind::function, function)) {
    if (record->watcher != nullptr) return static_cast<KernelWatcher&>(*record->watcher).kernel;
  }
  auto watcher = std::make_unique<KernelWatcher>();
  std::shared_ptr<Kernel> kernel = watcher->kernel = std::make_shared<Kernel>();
  if (const char* name = driver::kernel_name(function)) kernel->mangled_name = name;
  kernel->words = argument_words(function);
  const Registry registry(Kind::function, function);
  Record* record = registry.find_live(Kind::function, function);
  if (record == nullptr) return kernel;
  if (record->watcher == nullptr) record->watcher = std::move(watcher);
  return static_cast<KernelWatcher&>(*record->watcher).kernel;
}

KernelCall KernelCall::of(const Call& call) {
  auto* function = call.first<CUfunction>(Role::function);
  const auto list = [&](std::size_t index) {
    return index < call.entry.parameters.count ? call.argument<void**>(index) : nullptr;
  };
  // The arguments follow the function in cuLaunchKernelEx, and the stream in the other launches.
  const bool has_config = call.entry.parameters.has(Role::launch_config);
  const std::size_t first = call.index_of(has_config ? Role::function : Role::stream) + 1;
  return {function, list(first), list(first + 1)};
}

std::span<const char> KernelCall::packed_arguments() const {
  const char* buffer = nullptr;
  std::size_t size = 0;
  for (void** key = extra; key != nullptr && *key != CU_LAUNCH_PARAM_END; key += 2) {
    if (*key == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<const char*>(key[1]);
    if (*key == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<const std::size_t*>(key[1]);
  }
  return {buffer, buffer != nullptr ? size : 0};
}

}  // namespace cuguard
