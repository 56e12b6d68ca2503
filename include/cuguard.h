/* Lets a memory pool tell cuguard of its blocks, which the CUDA driver never sees.
 *
 *   cuguard_block_allocated(address, size);   after the pool has chosen a block
 *   cuguard_block_freed(address);             before the block can be handed out again
 *
 * Blocks lie in device or pinned memory, and do not overlap while they are live. Both calls do
 * nothing in a process without cuguard, and may be made on any thread, also under the pool's lock.
 * Nothing is linked, except for -ldl before glibc 2.34. For C99 and C++.
 */
#ifndef CUGUARD_H
#define CUGUARD_H

#include <stddef.h>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

typedef void (*cuguard_function_)(void);

static inline void cuguard_absent_(void) {}

/* Looks `name` up once. Threads that race store the same answer. */
static inline cuguard_function_ cuguard_find_(cuguard_function_ volatile* known, const char* name) {
#ifdef _WIN32
  if (!*known) {
    const DWORD error = GetLastError();
    const HMODULE library = GetModuleHandleA("cuguard.dll");
    const FARPROC found = library ? GetProcAddress(library, name) : NULL;
    *known = found ? (cuguard_function_)found : cuguard_absent_;
    SetLastError(error);
  }
  return *known;
#else
  cuguard_function_ function = __atomic_load_n(known, __ATOMIC_RELAXED);
  if (!function) {
    const void* found = dlsym(NULL /* RTLD_DEFAULT */, name);
    function = cuguard_absent_;
    if (found) {
      __builtin_memcpy(&function, &found, sizeof function);
    } else {
      dlerror();
    }
    __atomic_store_n(known, function, __ATOMIC_RELAXED);
  }
  return function;
#endif
}

static inline void cuguard_block_allocated(const void* address, size_t size) {
  static cuguard_function_ volatile known;
  const cuguard_function_ function = cuguard_find_(&known, "cuguard_on_block_allocated");
  if (function != cuguard_absent_) ((void (*)(const void*, size_t))function)(address, size);
}

static inline void cuguard_block_freed(const void* address) {
  static cuguard_function_ volatile known;
  const cuguard_function_ function = cuguard_find_(&known, "cuguard_on_block_freed");
  if (function != cuguard_absent_) ((void (*)(const void*))function)(address);
}

#endif
