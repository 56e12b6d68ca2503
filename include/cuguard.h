/* Lets a memory pool tell cuguard of its blocks, which the CUDA driver never sees.
 *
 *   cuguard_block_allocated(address, size);   before the first use of a block
 *   cuguard_block_freed(address);             after its last, and before it is handed out again
 *
 * Blocks lie in device or pinned memory, and do not overlap while they are live. Both calls do
 * nothing in a process without cuguard, and may be made on any thread, also under the pool's lock.
 * Nothing is linked, except for -ldl before glibc 2.34. For C99 and C++.
 */
#ifndef CUGUARD_H
#define CUGUARD_H

#include <stddef.h>

typedef void (*cuguard_function_)(void);
static cuguard_function_ volatile cuguard_on_allocated_;
static cuguard_function_ volatile cuguard_on_freed_;

#ifdef _WIN32
#include <windows.h>

/* Threads that race store the same answers. */
static inline void cuguard_look_up_(void) {
  static volatile int has_looked;
  if (!has_looked) {
    const DWORD error = GetLastError();
    const HMODULE library = GetModuleHandleA("cuguard.dll");
    if (library) {
      cuguard_on_allocated_ =
          (cuguard_function_)GetProcAddress(library, "cuguard_on_block_allocated");
      cuguard_on_freed_ = (cuguard_function_)GetProcAddress(library, "cuguard_on_block_freed");
    }
    has_looked = 1;
    SetLastError(error);
  }
}
#else
#include <dlfcn.h>

/* dlsym takes the loader's lock, so it is called as the module loads, and never under the pool's.
 */
__attribute__((constructor(101))) static void cuguard_look_up_at_load_(void) {
  void* const anywhere = NULL; /* RTLD_DEFAULT */
  cuguard_on_allocated_ =
      __extension__(cuguard_function_) dlsym(anywhere, "cuguard_on_block_allocated");
  cuguard_on_freed_ = __extension__(cuguard_function_) dlsym(anywhere, "cuguard_on_block_freed");
  dlerror();
}

static inline void cuguard_look_up_(void) {}
#endif

static inline void cuguard_block_allocated(const void* address, size_t size) {
  cuguard_look_up_();
  if (cuguard_on_allocated_) ((void (*)(const void*, size_t))cuguard_on_allocated_)(address, size);
}

static inline void cuguard_block_freed(const void* address) {
  cuguard_look_up_();
  if (cuguard_on_freed_) ((void (*)(const void*))cuguard_on_freed_)(address);
}

#endif
