#include "runtime/state/order/host_functions.hpp"

#include <absl/cleanup/cleanup.h>

#include "runtime/driver/one_shot_callback.hpp"
#include "runtime/state/captures.hpp"
#include "runtime/state/order/streams.hpp"

namespace cuguard {
namespace {

constinit thread_local bool runs_on_timeline = false;

struct PlaceOnTimeline {
  StreamId timeline = 0;
  std::uint64_t number = 0;

  void begin(const Clock& earlier_work) const {
    const ChangingModel model;
    if (Timeline* own = model->timelines.timeline_of(timeline))
      own->last_host_function_begun = number;
    model->timelines.prove(earlier_work);
  }

  void finish(bool ran) const {
    const ChangingModel model;
    model->timelines.finish_host_function(timeline, number);
    model->timelines.note_change();
    if (ran) model->timelines.prove(timeline, number);
  }
};

// The function may run before the call returns, so it takes its place first.
template <class Function>
CUresult enqueue(Call& call, CUstream, Function& function, void*& data) {
  if (function == nullptr || is_capturing(call.stream())) return call.proceed();
  const CallSite& site = call.site();
  PlaceOnTimeline place;
  Clock earlier_work;
  with_timeline(call.stream(), [&](DeviceModel& model, Timeline& timeline) {
    model.timelines.add_implicit_waits(timeline);
    earlier_work = model.timelines.end_of(timeline);
    place = {timeline.id, model.timelines.add_host_function(timeline)};
    timeline.last_work = place.number;
    timeline.last_work_site = site;
  });
  if (place.timeline == 0) return call.proceed();
  const auto bracket = [place, earlier_work](auto run) {
    place.begin(earlier_work);
    runs_on_timeline = true;
    const absl::Cleanup finish = [&] {
      runs_on_timeline = false;
      place.finish(true);
    };
    run();
  };
  const CUresult result = proceed_with(call, wrap_one_shot(function, data, bracket));
  if (result != CUDA_SUCCESS) place.finish(false);
  return result;
}

}  // namespace

void track_host_functions(const Steps& steps) {
  steps.around<enqueue<CUhostFn>, cuLaunchHostFunc, cuLaunchHostFunc_v2>();
  steps.around<enqueue<CUstreamCallback>, cuStreamAddCallback>();
}

void run_host_function(absl::FunctionRef<void()> function) {
  std::optional<EverythingOpen> open;
  if (!runs_on_timeline && slow_path::is_on(slow_path::limited_device)) open.emplace();
  function();
}

}  // namespace cuguard
