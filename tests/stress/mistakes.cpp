// One of these is planted in an otherwise legal program, which must then go on to its end.
#include <array>

#include "tests/stress/resources.hpp"

namespace stress {
namespace {

// Each of these leaves a newcomer behind, which the bare driver would put at the dead address.
CUstream dead_stream(Program& p) {
  some_stream(p);
  CUstream stream = p.take(p.streams);
  OK(cuStreamDestroy(stream));
  p.streams.push_back(new_stream(p));
  return stream;
}

CUevent dead_event(Program& p) {
  some_event(p);
  CUevent event = p.take(p.events);
  OK(cuEventDestroy(event));
  p.events.push_back(new_event(p));
  return event;
}

CUgraph dead_graph(Program& p) {
  some_root(p);
  CUgraph graph = p.take(p.roots).handle;
  OK(cuGraphDestroy(graph));
  new_root(p);
  return graph;
}

CUgraphExec new_exec(Program& p) {
  CUgraph graph = new_root(p).handle;
  CUgraphNode node;
  CUgraphExec exec;
  const CUDA_KERNEL_NODE_PARAMS kernel = kernel_parameters(p);
  OK(cuGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
  OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
  return exec;
}

CUgraphExec dead_exec(Program& p) {
  CUgraphExec exec = p.execs.empty() ? new_exec(p) : p.take(p.execs).handle;
  OK(cuGraphExecDestroy(exec));
  return exec;
}

template <Kind kind>
Resource dead_resource(Program& p) {
  Resource resource = make_resource(p, kind, p.blocking_stream);
  OK(cuStreamSynchronize(p.blocking_stream));
  destroy_resource(p, resource, p.blocking_stream);
  OK(cuStreamSynchronize(p.blocking_stream));
  return resource;
}

CUdeviceptr dead_memory(Program& p) {
  constexpr std::array kinds{dead_resource<Kind::small>, dead_resource<Kind::large>,
                             dead_resource<Kind::pooled>};
  return p.pick(kinds)(p).base;
}

void* dead_pinned_memory(Program& p) {
  return reinterpret_cast<void*>(dead_resource<Kind::pinned>(p).base);
}

CUmodule dead_module(Program& p) { return dead_resource<Kind::module>(p).module; }
CUlibrary dead_library(Program& p) { return dead_resource<Kind::library>(p).library; }

CUmemGenericAllocationHandle dead_physical_memory(Program& p) {
  const CUmemAllocationProp properties = physical_properties();
  CUmemGenericAllocationHandle physical;
  OK(cuMemCreate(&physical, granule, &properties, 0));
  OK(cuMemRelease(physical));
  return physical;
}

CUmemoryPool dead_pool(Program& p) {
  const CUmemPoolProps properties = pool_properties();
  CUmemoryPool pool;
  OK(cuMemPoolCreate(&pool, &properties));
  OK(cuMemPoolDestroy(pool));
  return pool;
}

CUarray dead_array(Program& p) {
  CUarray array = new_array(p);
  OK(cuArrayDestroy(array));
  return array;
}

template <auto make_dead, auto destroy, CUresult refusal>
void destroy_twice(Program& p) {
  const auto handle = make_dead(p);
  EXPECT(refusal, destroy(handle));
}

void launch_on_dead_stream(Program& p) {
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, dead_stream(p)};
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuLaunchKernelEx(&config, p.kernel, nullptr, nullptr));
}

void wait_for_dead_event(Program& p) {
  CUevent event = dead_event(p);
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuStreamWaitEvent(p.blocking_stream, event, 0));
}

void launch_dead_exec(Program& p) {
  CUgraphExec exec = dead_exec(p);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuGraphLaunch(exec, p.blocking_stream));
}

void launch_unloaded_code(Program& p) {
  const Resource code =
      p.one_in(2) ? dead_resource<Kind::module>(p) : dead_resource<Kind::library>(p);
  const AddOne adding(code, p.memory, Passing::separately);
  EXPECT(CUDA_ERROR_INVALID_HANDLE,
         cuLaunchKernel(code.add_one, 1, 1, 1, 1, 1, 1, 0, p.blocking_stream,
                        adding.node.kernelParams, nullptr));
}

void allocate_from_dead_pool(Program& p) {
  CUmemoryPool pool = dead_pool(p);
  CUdeviceptr memory;
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAllocFromPoolAsync(&memory, 64, pool, p.blocking_stream));
}

void copy_to_dead_array(Program& p) {
  CUarray array = dead_array(p);
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuMemcpyHtoA(array, 0, &p.host_word, sizeof p.host_word));
}

void use_node_of_dead_graph(Program& p) {
  const auto [root, graph] = some_place(p);
  CUgraphNode node;
  CUgraphNodeType type;
  OK(cuGraphAddEmptyNode(&node, graph.handle, nullptr, 0));
  CUgraph doomed = root.handle;
  OK(cuGraphDestroy(doomed));
  std::erase_if(p.roots, [&](const Root& each) { return each.handle == doomed; });
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuGraphNodeGetType(node, &type));
}

void release_too_many(Program& p) {
  const Object& object = some_held_object(p);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuUserObjectRelease(object.handle, object.held + 1));
}

void release_moved_reference(Program& p) {
  Object& object = some_held_object(p);
  CUgraph graph = some_place(p).graph.handle;
  OK(cuGraphRetainUserObject(graph, object.handle, object.held, CU_GRAPH_USER_OBJECT_MOVE));
  object.held = 0;
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuUserObjectRelease(object.handle, 1));
}

// The capture holds a user object, so that the program's end shows whether its graph was freed.
CUstream begin_capture(Program& p) {
  CUstream origin = some_stream(p);
  const Object& object = some_held_object(p);
  CUstreamCaptureStatus status;
  CUgraph graph;
  OK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(cuStreamGetCaptureInfo(origin, &status, nullptr, &graph, nullptr, nullptr, nullptr));
  OK(cuGraphRetainUserObject(graph, object.handle, 1, 0));
  queue_work(p, origin);
  return origin;
}

void leave_fork_unjoined(Program& p) {
  CUstream origin = begin_capture(p);
  CUstream fork = p.streams.emplace_back(new_stream(p));
  CUevent event = new_event(p);
  CUgraph graph;
  OK(cuEventRecord(event, origin));
  OK(cuStreamWaitEvent(fork, event, 0));
  queue_work(p, fork);
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, cuStreamEndCapture(origin, &graph));
  OK(cuEventDestroy(event));
}

void query_capturing_stream(Program& p) {
  CUstream origin = begin_capture(p);
  CUgraph graph;
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, cuStreamQuery(origin));
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, cuStreamEndCapture(origin, &graph));
}

void destroy_origin(Program& p) {
  CUstream origin = begin_capture(p);
  std::erase(p.streams, origin);
  OK(cuStreamDestroy(origin));
}

void collect_exec_in_capture(Program& p) {
  CUgraphExec exec = new_exec(p);
  CUstream origin = begin_capture(p);
  CUgraph graph;
  OK(cuGraphExecDestroy(exec));
  OK(cuStreamEndCapture(origin, &graph));
  adopt_root(p, graph);
}

void call_driver_from_host_function(Program& p) {
  CUevent event = some_event(p);
  const auto query = [](void* handle) { cuEventQuery(static_cast<CUevent>(handle)); };
  OK(cuLaunchHostFunc(p.blocking_stream, query, event));
  OK(cuStreamSynchronize(p.blocking_stream));
}

}  // namespace

const std::map<std::string, Mistake>& mistakes() {
  constexpr CUresult bad_handle = CUDA_ERROR_INVALID_HANDLE, bad_value = CUDA_ERROR_INVALID_VALUE;
  static const std::map<std::string, Mistake> all = {
      {"stream-twice", destroy_twice<dead_stream, cuStreamDestroy, bad_handle>},
      {"event-twice", destroy_twice<dead_event, cuEventDestroy, bad_handle>},
      {"graph-twice", destroy_twice<dead_graph, cuGraphDestroy, bad_value>},
      {"exec-twice", destroy_twice<dead_exec, cuGraphExecDestroy, bad_value>},
      {"memory-twice", destroy_twice<dead_memory, cuMemFree, bad_value>},
      {"pinned-twice", destroy_twice<dead_pinned_memory, cuMemFreeHost, bad_value>},
      {"physical-twice", destroy_twice<dead_physical_memory, cuMemRelease, bad_value>},
      {"module-twice", destroy_twice<dead_module, cuModuleUnload, bad_handle>},
      {"library-twice", destroy_twice<dead_library, cuLibraryUnload, bad_handle>},
      {"pool-twice", destroy_twice<dead_pool, cuMemPoolDestroy, bad_value>},
      {"array-twice", destroy_twice<dead_array, cuArrayDestroy, bad_handle>},
      {"dead-function", launch_unloaded_code},
      {"dead-pool", allocate_from_dead_pool},
      {"dead-array", copy_to_dead_array},
      {"replay-copy", replay_copy_of_freed_memory},
      {"replay-set", replay_set_of_freed_memory},
      {"replay-kernel", replay_kernel_on_freed_memory},
      {"replay-code", replay_unloaded_code},
      {"replay-event", replay_destroyed_event},
      {"dead-stream", launch_on_dead_stream},
      {"dead-event", wait_for_dead_event},
      {"dead-exec", launch_dead_exec},
      {"dead-node", use_node_of_dead_graph},
      {"release-too-many", release_too_many},
      {"release-moved", release_moved_reference},
      {"unjoined-fork", leave_fork_unjoined},
      {"query-in-capture", query_capturing_stream},
      {"destroy-origin", destroy_origin},
      {"collect-in-capture", collect_exec_in_capture},
      {"call-in-callback", call_driver_from_host_function},
  };
  return all;
}

}  // namespace stress
