// Streams, events and launches.
#include "tests/stress/program.hpp"

namespace stress {
namespace {

void destroy_stream(Program& p) {
  some_stream(p);
  CUstream stream = p.take(p.streams);
  OK(cuStreamDestroy(stream));
}

void destroy_event(Program& p) {
  some_event(p);
  CUevent event = p.take(p.events);
  OK(cuEventDestroy(event));
}

void destroy_default_stream(Program& p) {
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuStreamDestroy(CU_STREAM_LEGACY));
}

void use_event(Program& p) {
  CUstream stream = stream_of_any_kind(p);
  CUevent event = some_event(p);
  p.one_of({CALL(cuEventRecord(event, stream)), CALL(cuEventRecordWithFlags(event, stream, 0)),
            CALL(cuStreamWaitEvent(stream, event, 0)), CALL(cuEventQuery(event)),
            CALL(cuEventSynchronize(event))});
}

void wait_for_stream(Program& p) {
  CUstream stream = stream_of_any_kind(p);
  p.one_in(2) ? OK(cuStreamQuery(stream)) : OK(cuStreamSynchronize(stream));
}

void describe_stream(Program& p) {
  CUstream stream = some_stream(p);
  unsigned flags;
  int priority;
  unsigned long long id;
  CUdevice device;
  CUcontext context;
  CUstreamCaptureStatus status;
  OK(cuStreamGetFlags(stream, &flags));
  OK(cuStreamGetPriority(stream, &priority));
  OK(cuStreamGetId(stream, &id));
  p.one_of({CALL(cuStreamGetDevice(stream, &device)), CALL(cuCtxGetDevice(&device))});
  OK(cuStreamGetCtx(stream, &context));
  OK(cuStreamIsCapturing(stream, &status));
  require(context == p.context, "a stream knows its context");
  for (const int value : {int(flags), priority, device, int(status)}) p.note(value);
}

void add_callback(Program& p) {
  CUstream stream = stream_of_any_kind(p);
  const auto callback = [](CUstream, CUresult, void* program) { count_host_call(program); };
  OK(cuStreamAddCallback(stream, callback, &p, 0));
}

// Between new streams, since the priority of an old one is compared between drivers.
void copy_attributes(Program& p) {
  CUstream from = new_stream(p), to = new_stream(p);
  CUstreamAttrValue value{.syncPolicy = CU_SYNC_POLICY_YIELD};
  OK(cuStreamSetAttribute(from, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &value));
  OK(cuStreamCopyAttributes(to, from));
  OK(cuStreamGetAttribute(to, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &value));
  for (CUstream stream : {from, to}) OK(cuStreamDestroy(stream));
}

void time_launch(Program& p) {
  CUstream stream = some_stream(p);
  CUevent start, stop;
  float milliseconds;
  for (CUevent* event : {&start, &stop}) OK(cuEventCreate(event, CU_EVENT_DEFAULT));
  OK(cuEventRecord(start, stream));
  OK(cuLaunchCooperativeKernel(p.kernel, 1, 1, 1, 1, 1, 1, 0, stream, nullptr));
  OK(cuEventRecord(stop, stream));
  OK(cuEventSynchronize(stop));
  OK(cuEventElapsedTime(&milliseconds, start, stop));
  p.events.insert(p.events.end(), {start, stop});
}

void work_without_context(Program& p) {
  CUstream stream = some_stream(p);
  CUcontext popped;
  OK(cuCtxPopCurrent(&popped));
  OK(cuStreamQuery(stream));
  destroy_stream(p);
  OK(cuCtxPushCurrent(popped));
}

void check_capture_mode(Program& p) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  OK(cuThreadExchangeStreamCaptureMode(&mode));
  require(mode == CU_STREAM_CAPTURE_MODE_GLOBAL, "the thread's capture mode stays");
  OK(cuThreadExchangeStreamCaptureMode(&mode));
}

}  // namespace

CUstream new_stream(Program& p) {
  CUstream stream;
  p.one_in(4) ? OK(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, -1))
              : OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

CUstream some_stream(Program& p) {
  if (p.streams.empty()) p.streams.push_back(new_stream(p));
  return p.pick(p.streams);
}

CUstream stream_of_any_kind(Program& p) {
  const CUstream special[] = {nullptr, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, p.blocking_stream};
  return p.one_in(5) ? special[p.below(4)] : some_stream(p);
}

CUevent new_event(Program& p) {
  const unsigned flags = p.one_in(2) ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING;
  CUevent event;
  OK(cuEventCreate(&event, flags));
  return event;
}

CUevent some_event(Program& p) {
  if (p.events.empty()) p.events.push_back(new_event(p));
  return p.pick(p.events);
}

void count_host_call(void* program) { ++static_cast<Program*>(program)->host_calls; }

void launch_kernel(Program& p, CUstream stream) {
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, stream};
  p.one_in(2) ? OK(cuLaunchKernelEx(&config, p.kernel, nullptr, nullptr))
              : OK(cuLaunchKernel(p.kernel, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr));
}

void queue_work(Program& p, CUstream stream) {
  switch (p.below(6)) {
    case 0:
      return OK(cuMemsetD32Async(p.memory, 7, 8, stream));
    case 1:
      return OK(cuMemcpyDtoDAsync(p.memory + 64, p.memory, 32, stream));
    case 2:
      return OK(cuLaunchHostFunc(stream, count_host_call, &p));
    default:
      return launch_kernel(p, stream);
  }
}

std::span<const Step> stream_steps() {
  static constexpr Step steps[] = {
      {[](Program& p) { p.streams.push_back(new_stream(p)); }, 6, Company::any},
      {[](Program& p) { p.events.push_back(new_event(p)); }, 4, Company::any},
      {destroy_stream, 5, Company::any},
      {destroy_event, 3, Company::any},
      {[](Program& p) { launch_kernel(p, some_stream(p)); }, 3, Company::any},
      {[](Program& p) { queue_work(p, stream_of_any_kind(p)); }, 8},
      {destroy_default_stream, 1},
      {use_event, 8},
      {wait_for_stream, 3},
      {describe_stream, 1},
      {add_callback, 1},
      {copy_attributes, 1},
      {time_launch, 1},
      {work_without_context, 1},
      {check_capture_mode, 1, Company::any},
  };
  return steps;
}

}  // namespace stress
