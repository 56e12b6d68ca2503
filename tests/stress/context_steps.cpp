// What concerns a whole context: its waits, and green contexts beside it.
#include "tests/stress/program.hpp"

namespace stress {
namespace {

void wait_for_context(Program& p) {
  CUevent event = some_event(p);
  p.one_of({CALL(cuCtxSynchronize()), CALL(cuCtxRecordEvent(p.context, event)),
            CALL(cuCtxWaitEvent(p.context, event))});
}

void export_event(Program& p) {
  CUevent event;
  CUipcEventHandle handle;
  OK(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
  OK(cuIpcGetEventHandle(&handle, event));
  OK(cuEventDestroy(event));
}

void use_green_context(Program& p) {
  if (p.own_context) return;  // a green context takes only the primary one's events
  CUdevResource resource;
  CUdevResourceDesc description;
  CUgreenCtx green, found;
  CUstream stream;
  int multiprocessors;
  CUevent event = new_event(p);
  OK(cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
  OK(cuDeviceGetDevResource(0, &resource, CU_DEV_RESOURCE_TYPE_SM));
  OK(cuDevResourceGenerateDesc(&description, &resource, 1));
  OK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  OK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
  OK(cuStreamGetGreenCtx(stream, &found));
  require(found == green, "a stream knows its green context");
  OK(cuGreenCtxRecordEvent(green, event));
  OK(cuGreenCtxWaitEvent(green, event));
  OK(cuStreamSynchronize(stream));
  OK(cuEventDestroy(event));
  OK(cuStreamDestroy(stream));
  OK(cuGreenCtxDestroy(green));
}

}  // namespace

std::span<const Step> context_steps() {
  static constexpr Step steps[] = {
      {wait_for_context, 2, Company::none},
      {seldom<export_event, use_green_context>, 1, Company::none},
  };
  return steps;
}

}  // namespace stress
