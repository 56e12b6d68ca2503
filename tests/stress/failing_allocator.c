// Preloaded, this fails allocations that libcuguard.so makes and no others. It counts them from 1:
// those from FAIL_ALLOCATIONS_FROM to FAIL_ALLOCATIONS_TO fail. The count is printed at exit.
#define _GNU_SOURCE
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);

static ElfW(Addr) code_begin, code_size;
static long first, last;
static atomic_long allocations;

static int find_code(struct dl_phdr_info* module, size_t size, void* name) {
  (void)size;
  if (!strstr(module->dlpi_name, name)) return 0;
  for (const ElfW(Phdr)* part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum;
       ++part) {
    if (part->p_type != PT_LOAD || !(part->p_flags & PF_X)) continue;
    code_begin = module->dlpi_addr + part->p_vaddr;
    code_size = part->p_memsz;
  }
  return 1;
}

static long setting(const char* name) {
  const char* text = getenv(name);
  return text ? atol(text) : 0;
}

__attribute__((constructor)) static void start(void) {
  first = setting("FAIL_ALLOCATIONS_FROM");
  last = setting("FAIL_ALLOCATIONS_TO");
  dl_iterate_phdr(find_code, "libcuguard.so");
}

__attribute__((destructor)) static void finish(void) {
  fprintf(stderr, "allocations %ld\n", atomic_load(&allocations));
}

// The library's C++ runtime is linked into it, so its operator new calls from its own code too.
static bool fails(void* caller) {
  if ((ElfW(Addr))caller - code_begin >= code_size) return false;
  const long number = ++allocations;
  if (number < first || number > last) return false;
  errno = ENOMEM;
  return true;
}

#define UNLESS_FAILING(call) (fails(__builtin_return_address(0)) ? NULL : (call))

void* malloc(size_t size) { return UNLESS_FAILING(__libc_malloc(size)); }
void* calloc(size_t count, size_t size) { return UNLESS_FAILING(__libc_calloc(count, size)); }
void* realloc(void* old, size_t size) { return UNLESS_FAILING(__libc_realloc(old, size)); }
void* aligned_alloc(size_t align, size_t size) {
  return UNLESS_FAILING(__libc_memalign(align, size));
}
