#include "runtime/state/memory/kernels.hpp"

#include <map>

#include "runtime/driver/own_calls.hpp"
#include "runtime/state/memory/memory.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard {
namespace {

// By name, and by the offsets of their words.
struct Kernels : std::map<std::pair<KernelName, std::vector<std::uint32_t>>, Kernel> {};

// How often a CUfunction's address may have come to mean another kernel.
constinit std::atomic<std::uint64_t> kernels_ended{0};

struct KernelWatcher : Watcher {
  LoadedKernel loaded;

  ~KernelWatcher() override { ++kernels_ended; }
  void on_death(const Record& record) override {
    Locked<Memory>()->bury(loaded.code, record.death);
  }
};

// A launch takes either a CUfunction or a CUkernel, and each has a query of its own.
std::vector<ArgumentWord> argument_words(CUfunction function) {
  std::size_t offset = 0;
  std::size_t size = 0;
  auto* kernel = is_library_kernel(function) ? reinterpret_cast<CUkernel>(function) : nullptr;
  const auto ask = [&](std::size_t index) {
    return kernel != nullptr ? DRIVER(cuKernelGetParamInfo)(kernel, index, &offset, &size)
                             : DRIVER(cuFuncGetParamInfo)(function, index, &offset, &size);
  };
  constexpr std::size_t word = sizeof(std::uintptr_t);
  std::vector<ArgumentWord> words;
  for (std::uint16_t index = 0; ask(index) == CUDA_SUCCESS; ++index) {
    for (std::size_t at = (offset + word - 1) / word * word; at + word <= offset + size;
         at += word) {
      words.push_back({index, static_cast<std::uint16_t>(at - offset),
                       static_cast<std::uint16_t>(at), size == word, size <= 8 * word});
    }
  }
  return words;
}

Kernel& describe_kernel(CUfunction function) {
  Kernels::key_type key{name_of_loaded(function), {}};
  std::vector<ArgumentWord> words = argument_words(function);
  for (const ArgumentWord& word : words)
    key.second.push_back(word.argument << 16 | word.offset_in_buffer);
  const Locked<Kernels> kernels;
  const auto [entry, is_new] = kernels->try_emplace(std::move(key));
  if (is_new) entry->second = {entry->first.first, std::move(words)};
  return entry->second;
}

// Null if the function has no record, so that its end would go unseen.
const LoadedKernel* watched(const Registry& registry, CUfunction function, Kernel* fresh) {
  Record* record = registry.find_live(Kind::function, function);
  if (record == nullptr || (record->watcher == nullptr && fresh == nullptr)) return nullptr;
  if (record->watcher == nullptr) {
    auto watcher = std::make_unique<KernelWatcher>();
    watcher->loaded = {fresh, make_resource(Resource::Type::code)};
    record->watcher = std::move(watcher);
  }
  return &static_cast<KernelWatcher&>(*record->watcher).loaded;
}

}  // namespace

LoadedKernel loaded_kernel_of(CUfunction function) {
  if (const Registry registry(Kind::function, function);
      const LoadedKernel* known = watched(registry, function, nullptr)) {
    return *known;
  }
  Kernel* fresh = &describe_kernel(function);
  const Registry registry(Kind::function, function);
  const LoadedKernel* kept = watched(registry, function, fresh);
  return kept != nullptr ? *kept : LoadedKernel{fresh};
}

Kernel& kernel_of(CUfunction function) {
  static constinit WordCache<4096> recent;
  WordHash key;
  key.add(reinterpret_cast<std::uintptr_t>(function),
          kernels_ended.load(std::memory_order_acquire));
  if (const auto known = recent.find(key.value())) return *reinterpret_cast<Kernel*>(known);
  const LoadedKernel loaded = loaded_kernel_of(function);
  if (loaded.code != nullptr)
    recent.insert(key.value(), reinterpret_cast<std::uintptr_t>(loaded.kernel));
  return *loaded.kernel;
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
