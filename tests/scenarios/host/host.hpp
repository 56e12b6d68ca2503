// The words in which scenarios are written. Each helper ends the process if the driver fails it.
#pragma once

#include <cuda.h>

#include <atomic>
#include <functional>

// Real managed memory can hang a shared GPU machine: allocate_managed() is the only way to it.
#pragma GCC poison cuMemAllocManaged

#define REQUIRE(condition) ::scenarios::require((condition), #condition, __FILE__, __LINE__)
#define EXPECT(call, result) ::scenarios::expect((call), (result), #call, __FILE__, __LINE__)
#define CHECK(call) ::scenarios::expect((call), CUDA_SUCCESS, #call, __FILE__, __LINE__)

namespace scenarios {

inline constexpr int failed_status = 1;
void require(bool holds, const char* text, const char* file, int line);
void expect(CUresult result, CUresult expected, const char* text, const char* file, int line);

// Prints at once, so that a crash which follows is known to have come after this point.
void say(const char* line);

// Initializes the driver and makes the device's primary context current.
CUcontext use_device(int ordinal = 0);
CUcontext current_context();
bool driver_is_fake();
bool is_guarded();
bool device_is_limited(int ordinal = 0);

// What the driver's exported cuGetProcAddress_v2 gives a program of that CUDA version.
void* address_at_version(const char* name, int version, cuuint64_t flags);
template <class Function>
Function at_version(const char* name, int version, cuuint64_t flags = 0) {
  return reinterpret_cast<Function>(address_at_version(name, version, flags));
}

// Threads and time.

void pause_ms(int milliseconds);
// Whether the condition came true within a generous time.
bool eventually(const std::function<bool()>& condition);
// Each of these gives the new threads the caller's context. Only the last does not wait for them.
void on_threads(int count, const std::function<void(int index)>& work);
void on_another_thread(const std::function<void()>& work);
void in_background(const std::function<void()>& work);

// In place of std::barrier, which in MinGW can leave all of its threads asleep.
class Barrier {
 public:
  explicit Barrier(int threads) : threads_(threads) {}
  void meet();

 private:
  int threads_;
  std::atomic<int> arrivals_{0};
};

// Streams and kernels.

CUstream make_stream(unsigned flags = CU_STREAM_NON_BLOCKING);
CUevent make_event();
// Makes `waiter` wait for the work that `source` has now. In a capture this is a fork or a join.
void wait_for(CUstream waiter, CUstream source);

// The kernels are add_one(int* p, int n), spin_until(volatile int* flag), do_nothing() and
// add_one_in_struct(struct {int n; int* p; void* unused;}).
CUmodule load_kernels();
CUlibrary load_kernel_library();
// What the CUDA runtime launches: a CUkernel in place of a CUfunction.
CUfunction kernel_of(CUlibrary library, const char* name);
// The current context's own copy, loaded on first use.
CUfunction kernel(const char* name);
CUresult launch(CUfunction function, CUstream stream, void** arguments = nullptr);
CUresult add_one(CUstream stream, volatile int* value);
CUresult do_nothing(CUstream stream);
// A host function, whose data is an int.
inline void CUDA_CB add_ten(void* sum) { *static_cast<int*>(sum) += 10; }

// A zero that both sides can always reach, from a block that use_device() has pinned.
volatile int* pinned_int();
// Allowed on the fake driver, and under cuguard's emulation; anywhere else it fails the scenario.
CUresult allocate_managed(CUdeviceptr* address, std::size_t bytes, unsigned flags);
volatile int* managed_int(unsigned flags = CU_MEM_ATTACH_GLOBAL);
// Whether the host could touch it now, found out without touching it.
bool is_open(const volatile int* memory);
CUdeviceptr device_address(const volatile void* pointer);

// Work that stays in flight until it is released, and then adds one to a counter.
class HeldWork {
 public:
  explicit HeldWork(CUstream stream, volatile int* counter = pinned_int());
  void release() const;
  // From another thread, after a while. Nothing orders that against the caller.
  void release_soon() const;
  bool is_done() const { return *counter_ == 1; }

 private:
  volatile int* flag_ = pinned_int();
  volatile int* counter_;
};

// Requires that the destroy waits for the work, or that it does not, and then lets the work end.
void destroy_busy(CUstream stream, const HeldWork& work, bool waits);

// Graphs and captures.

CUgraph make_graph();
CUgraphNode add_empty_node(CUgraph graph);
CUgraphExec instantiate(CUgraph graph);
// Instantiates, launches, waits, and destroys the executable graph.
void run_graph(CUgraph graph);

struct Nested {
  CUgraphNode node;
  CUgraph graph;
};
CUgraphNodeParams child_parameters(CUgraph child, CUgraphChildGraphNodeOwnership ownership);
Nested add_child(CUgraph parent, CUgraph child,
                 CUgraphChildGraphNodeOwnership ownership = CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE);
// An "if" that is always taken.
Nested add_conditional(CUgraph parent);

CUstream begin_capture(CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL);
CUstream begin_capture_into(CUgraph graph);
// A new stream in the origin's capture, with a kernel of its own.
CUstream fork_from(CUstream origin);
CUgraph captured_graph(CUstream stream);
CUgraph end_capture(CUstream origin);
// Returns the error, and requires that no graph came with it.
CUresult end_failed_capture(CUstream origin);
CUstreamCaptureMode thread_capture_mode();

// A user object that counts the runs of its destructor. It outlives the scenario's body.
struct Token {
  CUuserObject object = nullptr;
  std::atomic<int> runs{0};
  std::atomic<unsigned> thread{0};

  // Each allows some time for a destructor that comes from the driver's thread.
  bool is_alive() const;
  bool ended_once() const;
};
Token& make_token(unsigned references = 1);
// The graph gets the only reference.
Token& give_token(CUgraph graph);

}  // namespace scenarios
