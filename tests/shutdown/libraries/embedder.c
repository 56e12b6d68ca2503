// usage: embedder LIBPYTHON CODE...      Runs each piece of code in an interpreter of its own.
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char** arguments) {
  void* python = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
  if (python == NULL) {
    fprintf(stderr, "%s\n", dlerror());
    return 2;
  }
  void (*initialize)(void) = dlsym(python, "Py_Initialize");
  int (*run)(const char*) = dlsym(python, "PyRun_SimpleString");
  int (*finalize)(void) = dlsym(python, "Py_FinalizeEx");
  for (int index = 2; index < count; ++index) {
    initialize();
    if (run(arguments[index]) != 0 || finalize() != 0) return 1;
  }
  return 0;
}
