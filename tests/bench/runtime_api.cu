#include <cuda_runtime.h>

#include "tests/bench/api.hpp"

__global__ void idle() {}

namespace bench {
namespace {

template <class Handle, class Create>
Handle make(Create create) {
  Handle handle;
  CHECK(create(&handle));
  return handle;
}

class RuntimeApi final : public Api {
  void bind_thread() override { CHECK(cudaSetDevice(0)); }
  void synchronize() override {
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
  }
  void launch(CUstream stream) override { idle<<<1, 1, 0, stream>>>(); }

  CUstream create_stream() override {
    return make<CUstream>(
        [](auto* s) { return cudaStreamCreateWithFlags(s, cudaStreamNonBlocking); });
  }
  void query(CUstream stream) override { CHECK(cudaStreamQuery(stream)); }
  void synchronize(CUstream stream) override { CHECK(cudaStreamSynchronize(stream)); }
  void query_capture(CUstream stream) override {
    cudaStreamCaptureStatus status;
    unsigned long long id;
    CHECK(cudaStreamGetCaptureInfo(stream, &status, &id));
  }
  void wait(CUstream stream, CUevent event) override { CHECK(cudaStreamWaitEvent(stream, event)); }
  void destroy(CUstream stream) override { CHECK(cudaStreamDestroy(stream)); }

  CUevent create_event() override {
    return make<CUevent>(
        [](auto* e) { return cudaEventCreateWithFlags(e, cudaEventDisableTiming); });
  }
  void record(CUevent event, CUstream stream) override { CHECK(cudaEventRecord(event, stream)); }
  void query(CUevent event) override { CHECK(cudaEventQuery(event)); }
  void destroy(CUevent event) override { CHECK(cudaEventDestroy(event)); }

  CUgraph create_graph() override {
    return make<CUgraph>([](auto* graph) { return cudaGraphCreate(graph, 0); });
  }
  CUgraphNode add_node(CUgraph graph, CUgraphNode after) override {
    return make<CUgraphNode>(
        [&](auto* node) { return cudaGraphAddEmptyNode(node, graph, &after, after ? 1 : 0); });
  }
  CUgraph clone(CUgraph graph) override {
    return make<CUgraph>([&](auto* copy) { return cudaGraphClone(copy, graph); });
  }
  void begin_capture(CUstream stream) override {
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  }
  CUgraph end_capture(CUstream stream) override {
    return make<CUgraph>([&](auto* graph) { return cudaStreamEndCapture(stream, graph); });
  }
  void destroy(CUgraph graph) override { CHECK(cudaGraphDestroy(graph)); }

  CUgraphExec instantiate(CUgraph graph) override {
    return make<CUgraphExec>([&](auto* exec) { return cudaGraphInstantiate(exec, graph); });
  }
  void launch(CUgraphExec exec, CUstream stream) override { CHECK(cudaGraphLaunch(exec, stream)); }
  void destroy(CUgraphExec exec) override { CHECK(cudaGraphExecDestroy(exec)); }

  CUuserObject create_user_object() override {
    return make<CUuserObject>([](auto* object) {
      return cudaUserObjectCreate(
          object, nullptr, +[](void*) {}, 1, cudaUserObjectNoDestructorSync);
    });
  }
  void destroy(CUuserObject object) override { CHECK(cudaUserObjectRelease(object, 1)); }

  void cycle_memory() override {
    // Without a live neighbour, each small allocation would map a page of its own.
    [[maybe_unused]] static void* neighbour =
        make<void*>([](void** p) { return cudaMalloc(p, 1); });
    CHECK(cudaFree(make<void*>([](void** p) { return cudaMalloc(p, 1024); })));
  }
  void cycle_memory(CUstream stream) override {
    const auto allocate = [=](void** p) { return cudaMallocAsync(p, 1024, stream); };
    CHECK(cudaFreeAsync(make<void*>(allocate), stream));
  }

  void look_up_symbol() override { check(1, "dlsym, which is no part of the runtime API,"); }
  void look_up_entry_point() override {
    void* address;
    CHECK(cudaGetDriverEntryPointByVersion("cuDeviceGetName", &address, 12000, cudaEnableDefault));
  }
};

}  // namespace

Routes open_routes() { return {new RuntimeApi, nullptr}; }

}  // namespace bench
