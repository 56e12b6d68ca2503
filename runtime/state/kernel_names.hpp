// Kernels' names, kept from when the driver would give them. It will not once the code has been
// unloaded, nor for a CUfunction after a sticky error.
#pragma once

#include <string>

#include "runtime/base/word_cache.hpp"
#include "runtime/base/word_hash.hpp"
#include "runtime/driver/steps.hpp"

namespace cuguard {

// Valid for the life of the process. Equal names share one, and 0 is none.
using KernelName = std::uint32_t;

namespace detail {

inline constinit WordCache<4096> kernel_names;
// A handle may come to mean another kernel whenever this grows.
inline constinit std::atomic<std::uint32_t> code_unloads{0};

inline std::uint64_t key_of_kernel(CUfunction kernel) {
  WordHash hash;
  hash.add(reinterpret_cast<std::uintptr_t>(kernel), code_unloads.load(std::memory_order_relaxed));
  return hash.value();
}

}  // namespace detail

// A launch takes a CUfunction or a CUkernel, and the driver logs an error when it is asked about
// one as the other. For a handle that was not seen being looked up, this is a guess.
bool is_library_kernel(CUfunction kernel);

// 0 if the name has not been learnt. Takes no lock and writes nothing.
inline KernelName known_name_of(CUfunction kernel) {
  return static_cast<KernelName>(detail::kernel_names.find(detail::key_of_kernel(kernel)));
}

// Asks the driver, unless the kernel may have been unloaded. One that the driver `has_accepted` in
// this very call is loaded. It throws nothing.
[[gnu::cold, gnu::noinline]] KernelName learn_name_of(CUfunction kernel, bool has_accepted);

inline KernelName name_of_loaded(CUfunction kernel) {
  const KernelName known = known_name_of(kernel);
  return known != 0 || kernel == nullptr ? known : learn_name_of(kernel, true);
}

// Empty if the driver would not say, as before CUDA 12.3.
std::string mangled(KernelName name);
// "fill", or "a kernel" if the driver would not say.
std::string short_name_of(KernelName name);

void track_kernel_names(const Steps& steps);

}  // namespace cuguard
