// GCC emulates thread_local on Windows through one function. Its own version allocates on first
// use, and frees at thread exit before other libraries' destructors have made their last CUDA
// calls. This one uses the block that the loader keeps for each thread from its start to its end.
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <cstring>

#include "runtime/base/os/windows/system.hpp"

extern "C" {
extern ULONG _tls_index;
extern char _tls_start;
}

namespace {

// As GCC lays it out. The third word starts at zero and is for the library to use.
struct EmulatedVariable {
  std::size_t size;
  std::size_t alignment;
  std::atomic<std::size_t> offset;
  const void* initial_value;
};

constexpr std::size_t word = 8;

// The loader copies this for each thread. Each variable follows a word that says if it is set up.
[[gnu::section(".tls$CUGUARD"), gnu::used]] alignas(word) char pattern[1024] = {};
constinit std::size_t used = 0;
constinit SRWLOCK placing = SRWLOCK_INIT;

[[gnu::noinline]] std::size_t place(EmulatedVariable& variable) {
  AcquireSRWLockExclusive(&placing);
  if (variable.offset == 0) {
    variable.offset = reinterpret_cast<std::uintptr_t>(pattern) -
                      reinterpret_cast<std::uintptr_t>(&_tls_start) + used + word;
    used += word + (variable.size + word - 1) / word * word;
    if (used > sizeof pattern || variable.alignment > word) std::abort();
  }
  ReleaseSRWLockExclusive(&placing);
  return variable.offset;
}

}  // namespace

extern "C" void* __emutls_get_address(void* control) {
  auto& variable = *static_cast<EmulatedVariable*>(control);
  std::size_t offset = variable.offset.load(std::memory_order_relaxed);
  if (offset == 0) offset = place(variable);
  char** blocks = nullptr;
  asm volatile("mov %%gs:0x58, %0" : "=r"(blocks));
  char* address = blocks[_tls_index] + offset;
  if (variable.initial_value != nullptr && address[-1] == 0) {
    address[-1] = 1;
    std::memcpy(address, variable.initial_value, variable.size);
  }
  return address;
}
