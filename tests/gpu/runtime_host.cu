// An ordinary program on the CUDA runtime. Each argument names a case, which prints what it saw.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "tests/gpu/host_support.cuh"

__global__ void add_one(int* value) { atomicAdd(value, 1); }

namespace {

using namespace std::chrono_literals;

int* new_counter() {
  int* counter;
  CHECK(cudaMalloc(&counter, sizeof *counter));
  CHECK(cudaMemset(counter, 0, sizeof *counter));
  CHECK(cudaDeviceSynchronize());
  return counter;
}

int final_value(int* counter) {
  int value = 0;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&value, counter, sizeof value, cudaMemcpyDeviceToHost));
  CHECK(cudaFree(counter));
  return value;
}

void streams() {
  int* counter = new_counter();
  cudaStream_t first = new_stream(), second = new_stream();
  cudaEvent_t done;
  CHECK(cudaEventCreate(&done));
  add_one<<<1, 3, 0, first>>>(counter);
  CHECK(cudaEventRecord(done, first));
  CHECK(cudaStreamWaitEvent(second, done));
  add_one<<<1, 4, 0, second>>>(counter);
  for (cudaStream_t stream : {first, second}) {
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaStreamDestroy(stream));
  }
  CHECK(cudaEventDestroy(done));
  std::printf("streams %d\n", final_value(counter));
}

void default_streams() {
  int* counter = new_counter();
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([counter] {
      add_one<<<1, 1>>>(counter);
      add_one<<<1, 1, 0, cudaStreamPerThread>>>(counter);
      CHECK(cudaStreamSynchronize(nullptr));
      CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    });
  }
  threads.clear();
  std::printf("default-streams %d\n", final_value(counter));
}

// The executable graph holds the last reference, so the destructor must outlast the graph.
void user_objects() {
  static std::atomic<int> destructors;
  int* counter = new_counter();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  add_one<<<1, 1, 0, stream>>>(counter);
  CHECK(cudaStreamEndCapture(stream, &graph));
  cudaUserObject_t object;
  CHECK(cudaUserObjectCreate(
      &object, nullptr, [](void*) { ++destructors; }, 1, cudaUserObjectNoDestructorSync));
  CHECK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
  cudaGraphExec_t exec;
  CHECK(cudaGraphInstantiate(&exec, graph));
  CHECK(cudaGraphDestroy(graph));
  for (int i = 0; i < 5; ++i) CHECK(cudaGraphLaunch(exec, stream));
  CHECK(cudaStreamSynchronize(stream));
  const int early = destructors;
  CHECK(cudaGraphExecDestroy(exec));
  CHECK(cudaStreamDestroy(stream));
  const int value = final_value(counter);
  for (int i = 0; i < 5000 && destructors == 0; ++i) std::this_thread::sleep_for(1ms);
  std::printf("user-objects %d early %d late %d\n", value, early, destructors.load());
}

void reset() {
  new_stream();
  CHECK(cudaDeviceReset());
  std::printf("after reset: ");
  streams();
}

// The kernel cannot end before the gate opens, which happens once the destroy has returned or
// has plainly begun to wait.
void busy_destroy() {
  int* gate;
  CHECK(cudaMallocHost(&gate, sizeof *gate));
  *gate = 0;
  cudaStream_t stream = new_stream();
  wait_for<<<1, 1, 0, stream>>>(gate);
  CHECK(cudaGetLastError());
  std::atomic<bool> returned = false;
  std::thread opener([&] {
    for (int i = 0; i < 1000 && !returned; ++i) std::this_thread::sleep_for(1ms);
    std::puts(returned ? "did not wait" : "waited");
    *static_cast<volatile int*>(gate) = 1;
  });
  CHECK(cudaStreamDestroy(stream));
  returned = true;
  opener.join();
  CHECK(cudaDeviceSynchronize());
}

void dead_stream() {
  int* counter = new_counter();
  cudaStream_t stream = new_stream();
  CHECK(cudaStreamDestroy(stream));
  add_one<<<1, 1, 0, stream>>>(counter);
  const cudaError_t status = cudaGetLastError();
  std::printf("%s %d\n", cudaGetErrorName(status), final_value(counter));
}

void stream_lost_to_reset() {
  cudaStream_t stream = new_stream();
  CHECK(cudaDeviceReset());
  std::puts(cudaGetErrorName(cudaStreamDestroy(stream)));
}

void touch_managed(bool synchronize) {
  int concurrent;
  CHECK(cudaDeviceGetAttribute(&concurrent, cudaDevAttrConcurrentManagedAccess, 0));
  if (concurrent != 0) {
    std::fputs("this case needs a limited or emulated device\n", stderr);
    std::exit(1);
  }
  int* value;
  CHECK(cudaMallocManaged(&value, sizeof *value));
  *value = 41;
  cudaStream_t stream = new_stream();
  add_one<<<1, 1, 0, stream>>>(value);
  if (synchronize) CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaStreamDestroy(stream));
  std::printf("managed %d\n", *value);
  CHECK(cudaFree(value));
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> cases = {
      {"streams", streams},
      {"default-streams", default_streams},
      {"user-objects", user_objects},
      {"reset", reset},
      {"busy-destroy", busy_destroy},
      {"dead-stream", dead_stream},
      {"stream-lost-to-reset", stream_lost_to_reset},
      {"managed-unsynchronized", [] { touch_managed(false); }},
      {"managed-synchronized", [] { touch_managed(true); }},
  };
  for (int i = 1; i < argc; ++i) cases.at(argv[i])();
}
