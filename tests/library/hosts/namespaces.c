// Uses the driver in a namespace of its own, between two uses of it in the program's.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#define CALL(name, ...) (status |= ((int (*)(void*, long))dlsym(driver, #name))(__VA_ARGS__))

static int churn(void* driver) {
  int status = 0;
  void* handle = NULL;
  CALL(cuInit, NULL, 0);
  CALL(cuDevicePrimaryCtxRetain, &handle, 0);
  CALL(cuCtxSetCurrent, handle, 0);
  for (int round = 0; round < 600; ++round) {
    CALL(cuEventCreate, &handle, 0);
    CALL(cuEventDestroy_v2, handle, 0);
    CALL(cuStreamCreate, &handle, 0);
    CALL(cuStreamDestroy_v2, handle, 0);
  }
  return status;
}

int main(void) {
  void* apart = dlmopen(LM_ID_NEWLM, "libcuda.so.1", RTLD_NOW);
  if (apart == NULL) return fputs(dlerror(), stderr);
  for (int round = 0; round < 2; ++round) {
    printf("%d ", churn(apart));
    printf("%d ", churn(dlopen("libcuda.so.1", RTLD_NOW)));
  }
  return 0;
}
