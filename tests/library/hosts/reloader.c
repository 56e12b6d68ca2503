// Opens a library, calls a function of it and closes it, each time at another address.
// usage: reloader LIBRARY FUNCTION ARGUMENT ROUNDS
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char** argv) {
  for (int round = 0; argc == 5 && round < atoi(argv[4]); ++round) {
    void* library = dlopen(argv[1], RTLD_NOW);
    if (library == NULL) return fputs(dlerror(), stderr);
    int (*function)(long) = dlsym(library, argv[2]);
    printf("%d ", function(atoi(argv[3])));
    dlclose(library);
    for (int page = 0; page < 64; ++page) {
      if (mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) return 1;
    }
  }
  return 0;
}
