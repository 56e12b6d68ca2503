// Raises a signal in the allocation of cuguard's that argv[1] counts to, since cuguard makes many
// of them under its locks. The handler calls exit(), and an exit handler calls CUDA.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void* __libc_malloc(size_t);

static void* driver;
static void* spare_stream;
static volatile int countdown;

#define CUDA(name, ...) ((int (*)(__VA_ARGS__))dlsym(driver, #name))

void* malloc(size_t size) {
  Dl_info caller;
  if (countdown > 0 && dladdr(__builtin_return_address(0), &caller) &&
      strstr(caller.dli_fname, "libcuguard") && --countdown == 0) {
    raise(SIGTERM);
  }
  return __libc_malloc(size);
}

static void leave(int signal_number) {
  (void)signal_number;
  puts("interrupted");
  exit(0);
}

static void clean_up(void) {
  countdown = 0;
  printf("destroyed %d\n", CUDA(cuStreamDestroy_v2, void*)(spare_stream));
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  void* context = NULL;
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  CUDA(cuInit, int)(0);
  CUDA(cuDevicePrimaryCtxRetain, void**, int)(&context, 0);
  CUDA(cuCtxSetCurrent, void*)(context);
  CUDA(cuStreamCreate, void**, int)(&spare_stream, 0);
  atexit(clean_up);
  signal(SIGTERM, leave);
  for (int round = 0; round < 2; ++round) {
    void* graph = NULL;
    void* node = NULL;
    CUDA(cuGraphCreate, void**, int)(&graph, 0);
    CUDA(cuGraphAddEmptyNode, void**, void*, void*, size_t)(&node, graph, NULL, 0);
    CUDA(cuGraphDestroy, void*)(graph);
    // The first round has stored the stacks.
    if (round == 0) countdown = atoi(argv[1]);
  }
  return 0;
}
