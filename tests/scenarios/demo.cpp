// The programs that scripts/demo runs.
#include <cstdio>
#include <string_view>

#include "tests/scenarios/host/host.hpp"

using namespace scenarios;

struct Pipeline {
  Pipeline() { CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING)); }
  void close() const { CHECK(cuStreamDestroy(stream)); }
  CUresult flush() const { return cuStreamSynchronize(stream); }
  CUstream stream = nullptr;
};

void flush_after_close() {
  const Pipeline pipeline;
  pipeline.close();
  const char* result = nullptr;
  CHECK(cuGetErrorName(pipeline.flush(), &result));
  std::printf("flush returned %s, and the program goes on\n", result);
}

void increment_on_gpu(volatile int* value) {
  const Pipeline pipeline;
  CHECK(add_one(pipeline.stream, value));
  pipeline.close();
}

void read_too_early() {
  volatile int* value = managed_int();
  *value = 41;
  increment_on_gpu(value);
  std::printf("the answer is %d\n", *value);
}

int main(int argc, char** argv) {
  const std::string_view program = argc == 2 ? argv[1] : "";
  use_device();
  if (program == "dead-stream") {
    flush_after_close();
  } else if (program == "managed") {
    read_too_early();
  } else {
    char name[256] = {};
    CHECK(cuDeviceGetName(name, sizeof name, 0));
    std::puts(name);
  }
}
