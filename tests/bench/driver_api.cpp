#include <dlfcn.h>
#include <link.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "tests/bench/api.hpp"
#include "tests/stress/idle_kernel.hpp"

// The second macro lets cuda.h add its version suffix before the name is quoted.
#define ENTRY(name) ENTRY_AS_EXPORTED(name)
// NOLINTBEGIN(bugprone-macro-parentheses): the name is being declared
#define ENTRY_AS_EXPORTED(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find_(library_, #name))
// NOLINTEND(bugprone-macro-parentheses)

namespace bench {
namespace {

using Dlsym = void* (*)(void*, const char*);

// cuguard rewrites the driver's symbol table in memory, so this reads the one in its file.
void* find_unhooked(void* library, const char* name) {
  link_map* module = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&module));
  static const auto offsets = [&] {
    std::map<std::string, std::uintptr_t> found;
    setenv("DRIVER_FILE", module->l_name, 1);
    FILE* listing = popen("env -u LD_PRELOAD nm -D --defined-only \"$DRIVER_FILE\"", "r");
    std::uintptr_t offset = 0;
    for (char symbol[256]; std::fscanf(listing, "%lx %*c %255s", &offset, symbol) == 2;) {
      found[symbol] = offset;
    }
    pclose(listing);
    return found;
  }();
  return reinterpret_cast<void*>(module->l_addr + offsets.at(name));
}

class DriverApi final : public Api {
 public:
  explicit DriverApi(Dlsym find) : find_(find) {
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context_, 0));
    CHECK(cuCtxSetCurrent(context_));
    // Both routes launch the same one, since no two kernels cost quite the same.
    static CUfunction idle =
        make(cuModuleGetFunction, make(cuModuleLoadData, idle_kernel_ptx), "idle");
    kernel_ = idle;
    // Without a live neighbour, each small allocation would map a page of its own.
    make(cuMemAlloc, 1);
  }

  void bind_thread() override { CHECK(cuCtxSetCurrent(context_)); }
  void synchronize() override { CHECK(cuCtxSynchronize()); }
  void launch(CUstream stream) override {
    CHECK(cuLaunchKernel(kernel_, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr));
  }

  CUstream create_stream() override { return make(cuStreamCreate, CU_STREAM_NON_BLOCKING); }
  void query(CUstream stream) override { CHECK(cuStreamQuery(stream)); }
  void synchronize(CUstream stream) override { CHECK(cuStreamSynchronize(stream)); }
  void query_capture(CUstream stream) override {
    CUstreamCaptureStatus status;
    cuuint64_t id;
    CHECK(cuStreamGetCaptureInfo(stream, &status, &id, nullptr, nullptr, nullptr, nullptr));
  }
  void wait(CUstream stream, CUevent event) override { CHECK(cuStreamWaitEvent(stream, event, 0)); }
  void destroy(CUstream stream) override { CHECK(cuStreamDestroy(stream)); }

  CUevent create_event() override { return make(cuEventCreate, CU_EVENT_DISABLE_TIMING); }
  void record(CUevent event, CUstream stream) override { CHECK(cuEventRecord(event, stream)); }
  void query(CUevent event) override { CHECK(cuEventQuery(event)); }
  void destroy(CUevent event) override { CHECK(cuEventDestroy(event)); }

  CUgraph create_graph() override { return make(cuGraphCreate, 0); }
  CUgraphNode add_node(CUgraph graph, CUgraphNode after) override {
    return make(cuGraphAddEmptyNode, graph, &after, after ? 1 : 0);
  }
  CUgraph clone(CUgraph graph) override { return make(cuGraphClone, graph); }
  void begin_capture(CUstream stream) override {
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  }
  CUgraph end_capture(CUstream stream) override {
    CUgraph graph;
    CHECK(cuStreamEndCapture(stream, &graph));
    return graph;
  }
  void destroy(CUgraph graph) override { CHECK(cuGraphDestroy(graph)); }

  CUgraphExec instantiate(CUgraph graph) override { return make(cuGraphInstantiate, graph, 0); }
  void launch(CUgraphExec exec, CUstream stream) override { CHECK(cuGraphLaunch(exec, stream)); }
  void destroy(CUgraphExec exec) override { CHECK(cuGraphExecDestroy(exec)); }

  CUuserObject create_user_object() override {
    return make(cuUserObjectCreate, nullptr, +[](void*) {}, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  }
  void destroy(CUuserObject object) override { CHECK(cuUserObjectRelease(object, 1)); }

  void cycle_memory() override { CHECK(cuMemFree(make(cuMemAlloc, 1024))); }
  void cycle_memory(CUstream stream) override {
    CHECK(cuMemFreeAsync(make(cuMemAllocAsync, 1024, stream), stream));
  }

  void look_up_symbol() override { CHECK(find_(library_, "cuDeviceGetName") == nullptr); }
  void look_up_entry_point() override {
    void* address;
    CHECK(cuGetProcAddress("cuDeviceGetName", &address, 12000, 0, nullptr));
  }

 private:
  template <class Handle, class... Parameters, class... Arguments>
  static Handle make(CUresult (*create)(Handle*, Parameters...), Arguments... arguments) {
    Handle handle;
    CHECK(create(&handle, arguments...));
    return handle;
  }

  static void* open_driver() {
    void* library = dlopen("libcuda.so.1", RTLD_NOW);
    check(library == nullptr, "loading libcuda.so.1");
    return library;
  }

  Dlsym find_;
  void* library_ = open_driver();
  CUcontext context_{};
  CUfunction kernel_{};
  ENTRY(cuInit);
  ENTRY(cuGetProcAddress);
  ENTRY(cuDevicePrimaryCtxRetain);
  ENTRY(cuCtxSetCurrent);
  ENTRY(cuCtxSynchronize);
  ENTRY(cuModuleLoadData);
  ENTRY(cuModuleGetFunction);
  ENTRY(cuLaunchKernel);
  ENTRY(cuStreamCreate);
  ENTRY(cuStreamQuery);
  ENTRY(cuStreamSynchronize);
  ENTRY(cuStreamGetCaptureInfo);
  ENTRY(cuStreamWaitEvent);
  ENTRY(cuStreamDestroy);
  ENTRY(cuStreamBeginCapture);
  ENTRY(cuStreamEndCapture);
  ENTRY(cuEventCreate);
  ENTRY(cuEventRecord);
  ENTRY(cuEventQuery);
  ENTRY(cuEventDestroy);
  ENTRY(cuGraphCreate);
  ENTRY(cuGraphAddEmptyNode);
  ENTRY(cuGraphClone);
  ENTRY(cuGraphDestroy);
  ENTRY(cuGraphInstantiate);
  ENTRY(cuGraphLaunch);
  ENTRY(cuGraphExecDestroy);
  ENTRY(cuMemAlloc);
  ENTRY(cuMemFree);
  ENTRY(cuMemAllocAsync);
  ENTRY(cuMemFreeAsync);
  ENTRY(cuUserObjectCreate);
  ENTRY(cuUserObjectRelease);
};

}  // namespace

Routes open_routes() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  const bool hooked = dlsym(driver, "cuEventCreate") != find_unhooked(driver, "cuEventCreate");
  return {new DriverApi(dlsym), hooked ? new DriverApi(find_unhooked) : nullptr};
}

}  // namespace bench
