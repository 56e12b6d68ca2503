// usage: memory-host CASE correct|mistaken
// Mistakes with memory in a program on the CUDA runtime. Each case prints one value that it read.
#include <cstdio>
#include <map>
#include <string>

#include "tests/gpu/host_support.cuh"

__global__ void store(int* target, int value) { *target = value; }

namespace {

constexpr size_t block_bytes = 1024;

int* new_block() {
  int* block;
  CHECK(cudaMalloc(&block, block_bytes));
  CHECK(cudaMemset(block, 0, block_bytes));
  CHECK(cudaDeviceSynchronize());
  return block;
}

void print(const int* block) {
  int value;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&value, block, sizeof value, cudaMemcpyDeviceToHost));
  std::printf("%d\n", value);
}

// The driver would give the workspace's address to the weights, which the replay would overwrite.
void graph_freed_buffer(bool mistaken) {
  int* workspace = new_block();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  store<<<1, 1, 0, stream>>>(workspace, 7);
  CHECK(cudaStreamEndCapture(stream, &graph));
  cudaGraphExec_t exec;
  CHECK(cudaGraphInstantiate(&exec, graph));
  CHECK(cudaGraphLaunch(exec, stream));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaFree(workspace));  // mistake: graph-freed-buffer
  int* weights = new_block();
  if (mistaken) CHECK(cudaGraphLaunch(exec, stream));
  print(weights);
}

[[gnu::noinline]] void upload(int* to, const int* callers, cudaStream_t stream) {
  const int local = 7;
  const int* from = callers != nullptr ? callers : &local;
  const auto kind = cudaMemcpyHostToDevice;
  CHECK(cudaMemcpyAsync(to, from, sizeof *to, kind, stream));  // mistake: stack-buffer-in-graph
}

void stack_buffer_in_graph(bool mistaken) {
  int* block = new_block();
  const int still_in_scope = 7;
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  upload(block, mistaken ? nullptr : &still_in_scope, stream);
  CHECK(cudaStreamEndCapture(stream, &graph));
  cudaGraphExec_t exec;
  if (cudaGraphInstantiate(&exec, graph) != cudaSuccess ||
      cudaGraphLaunch(exec, stream) != cudaSuccess) {
    std::printf("refused ");
  }
  print(block);
}

void double_free(bool mistaken) {
  int* block = new_block();
  CHECK(cudaFree(block));  // mistake: double-free
  if (mistaken) cudaFree(block);
  print(new_block());
}

// The driver would give the address to the newcomer, which the second free would take.
void stale_free(bool mistaken) {
  int* block = new_block();
  CHECK(cudaFree(block));  // mistake: stale-free
  int* newcomer = new_block();
  if (mistaken) cudaFree(block);
  print(newcomer);
}

// The gate holds the other stream's store back until the block's next owner has queued its own.
void free_async_other_stream(bool mistaken) {
  cudaStream_t owner = new_stream(), other = new_stream();
  cudaEvent_t used;
  CHECK(cudaEventCreate(&used));
  int *gate, *block, *successor;
  CHECK(cudaMallocHost(&gate, sizeof *gate));
  CHECK(cudaMallocAsync(&block, block_bytes, owner));
  // Loading a kernel waits for the device, so both are loaded while the gate is open.
  *gate = 1;
  wait_for<<<1, 1, 0, owner>>>(gate);
  store<<<1, 1, 0, owner>>>(block, 0);
  CHECK(cudaStreamSynchronize(owner));
  *gate = 0;
  wait_for<<<1, 1, 0, other>>>(gate);
  store<<<1, 1, 0, other>>>(block, 7);
  CHECK(cudaEventRecord(used, other));
  if (!mistaken) CHECK(cudaStreamWaitEvent(owner, used));
  CHECK(cudaFreeAsync(block, owner));  // mistake: free-async-other-stream
  CHECK(cudaMallocAsync(&successor, block_bytes, owner));
  store<<<1, 1, 0, owner>>>(successor, 1);
  *static_cast<volatile int*>(gate) = 1;
  print(successor);
}

// The neighbour keeps the freed block's page mapped, so that the stray store does not fault.
void launch_freed_pointer(bool mistaken) {
  int *block = new_block(), *neighbour = new_block();
  store<<<1, 1>>>(block, 7);
  CHECK(cudaFree(block));  // mistake: launch-freed-pointer
  store<<<1, 1>>>(mistaken ? block : neighbour, 7);
  print(neighbour);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(bool)> cases = {
      {"graph-freed-buffer", graph_freed_buffer},
      {"stack-buffer-in-graph", stack_buffer_in_graph},
      {"double-free", double_free},
      {"stale-free", stale_free},
      {"free-async-other-stream", free_async_other_stream},
      {"launch-freed-pointer", launch_freed_pointer},
  };
  if (argc != 3) return 2;
  cases.at(argv[1])(std::string(argv[2]) == "mistaken");
}
