// Two ways in which a library can load without a driver and still use the driver's names. With
// POINTERS they are variables, and otherwise stubs that look the function up on each call.
#include <dlfcn.h>
#include <stddef.h>

static void* find(const char* name) { return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name); }

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses)
#ifdef POINTERS
#define DEFINE(name)        \
  int (*name)(void*, long); \
  __attribute__((constructor)) static void find_##name(void) { name = find(#name); }
#else
#define DEFINE(name) \
  int name(void* first, long second) { return ((int (*)(void*, long))find(#name))(first, second); }
#endif

DEFINE(cuInit)
DEFINE(cuDevicePrimaryCtxRetain)
DEFINE(cuCtxSetCurrent)
DEFINE(cuStreamCreate)
DEFINE(cuStreamDestroy_v2)
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)

int work(int destroys) {
  void* context = NULL;
  void* stream = NULL;
  int status = cuInit(NULL, 0);
  status |= cuDevicePrimaryCtxRetain(&context, 0);
  status |= cuCtxSetCurrent(context, 0);
  status |= cuStreamCreate(&stream, 0);
  while (destroys-- > 0) status |= cuStreamDestroy_v2(stream, 0);
  return status;
}
