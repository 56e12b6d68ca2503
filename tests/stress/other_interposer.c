// Another tool that replaces dlsym, and wraps cuEventCreate. With OTHER_INTERPOSER_CHAINS set it
// passes lookups to the next interposer; without, straight to the C library, as many do.
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void* Dlsym(void*, const char*);

static CUresult (*next_create)(CUevent*, unsigned);

static CUresult create_event(CUevent* event, unsigned flags) {
  puts("the other interposer saw cuEventCreate");
  return next_create(event, flags);
}

void* dlsym(void* library, const char* name) {
  Dlsym* next = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
  if (getenv("OTHER_INTERPOSER_CHAINS")) next = next(RTLD_NEXT, "dlsym");
  void* address = next(library, name);
  if (!address || strcmp(name, "cuEventCreate") != 0) return address;
  next_create = address;
  return create_event;
}
