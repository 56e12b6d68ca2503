// A C program with no C++ runtime and no CUDA of its own, as Python is.
// usage: stress-c-loader LIBRARY ARGUMENT...
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  void* library = argc > 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  int (*run_host)(int, char**) = library ? dlsym(library, "run_host") : NULL;
  if (run_host) return run_host(argc - 2, argv + 2);
  fprintf(stderr, "cannot load the host: %s\n", dlerror());
  return 2;
}
