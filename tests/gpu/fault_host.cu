// Faults, forks and late calls, through the CUDA runtime.
// usage: fault-host CASE mistaken|correct
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorName(error));
}

__global__ void spin_until(const volatile int* flag) {
  while (*flag == 0) {
  }
}

__global__ void fill(int* values) { values[threadIdx.x] = 1; }

template <class Value>
__global__ void scatter(Value* values, long offset) {
  values[offset] = 2;
}

void run_with_stray_store(bool mistaken) {
  int* values = nullptr;
  int* flag = nullptr;
  check(cudaMalloc(&values, 4096));
  check(cudaMallocHost(&flag, sizeof *flag));
  // Loading a kernel waits for the device, so each is launched once before any is held.
  *flag = 1;
  spin_until<<<1, 1>>>(flag);
  fill<<<1, 32>>>(values);
  scatter<<<1, 1>>>(values, 0);
  check(cudaDeviceSynchronize());
  *flag = 0;
  spin_until<<<1, 1>>>(flag);
  for (int round = 0; round < 20; ++round) {
    fill<<<1, 32>>>(values);
    if (round == 7) scatter<<<1, 1>>>(values, mistaken ? 1L << 36 : 1);
  }
  *flag = 1;
  int first = 0;
  std::puts(cudaGetErrorName(cudaMemcpy(&first, values, sizeof first, cudaMemcpyDeviceToHost)));
}

void run_with_child(bool mistaken) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  if (fork() == 0) {
    int device = 0;
    std::puts(cudaGetErrorName(mistaken ? cudaStreamDestroy(stream) : cudaGetDevice(&device)));
    std::exit(0);
  }
  wait(nullptr);
  check(cudaStreamDestroy(stream));
}

struct Cache {
  void* memory = nullptr;
  bool checks_errors = false;

  [[gnu::noinline]] ~Cache() {
    if (memory == nullptr) return;
    const cudaError_t error = cudaFree(memory);
    if (checks_errors) check(error);
  }
} cache;

}  // namespace

int main(int, char** arguments) {
  const std::string_view name = arguments[1];
  const bool mistaken = std::string_view(arguments[2]) == "mistaken";
  if (name == "stray-store") run_with_stray_store(mistaken);
  if (name == "child") run_with_child(mistaken);
  if (name == "static") {
    check(cudaMalloc(&cache.memory, 1024));
    cache.checks_errors = mistaken;
  }
}
