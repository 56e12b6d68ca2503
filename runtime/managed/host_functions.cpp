#include "runtime/managed/host_functions.hpp"

#include <absl/cleanup/cleanup.h>
#include <memory>

#include "runtime/attention.hpp"
#include "runtime/managed/work.hpp"

namespace cuguard::managed {
namespace {

constinit thread_local bool in_host_function = false;

template <class Function>
struct Queued {
  Function function;
  void* data;
  TimelineId timeline;
  std::uint64_t number = 0;
  Clock earlier_work;
};

template <class Function, class... Arguments>
void run(void* data, Arguments... arguments) {
  const std::unique_ptr<Queued<Function>> queued(static_cast<Queued<Function>*>(data));
  accept(queued->earlier_work);
  in_host_function = true;
  const absl::Cleanup finish = [&] {
    in_host_function = false;
    const ChangingModel model;
    model->timelines.finish_host_function(queued->timeline, queued->number);
    model->timelines.prove(queued->timeline, queued->number);
  };
  queued->function(arguments..., queued->data);
}

template <class Function>
CUresult enqueue(Call& call, Function& function, void*& data, Function stand_in) {
  if (!attention::on(attention::limited_device)) return call.forward();
  const TimelineId id = running_timeline(call.stream());
  if (id == 0) return call.forward();

  // It may run before the call returns, so the model hears of it first.
  auto queued = std::make_unique<Queued<Function>>(Queued<Function>{function, data, id});
  const Moment& moment = call.moment();
  with_timeline(id, [&](Model& model, Timeline& timeline) {
    model.timelines.take_place(timeline);
    queued->earlier_work = model.timelines.end_of(timeline);
    queued->number = model.timelines.add_host_function(timeline, moment);
  });
  function = stand_in;
  data = queued.release();
  const CUresult result = call.forward();
  if (result != CUDA_SUCCESS) {
    queued.reset(static_cast<Queued<Function>*>(data));
    ChangingModel()->timelines.finish_host_function(id, queued->number);
  }
  return result;
}

}  // namespace

CUresult enqueue_host_function(Call& call, CUhostFn& function, void*& data) {
  return enqueue<CUhostFn>(call, function, data, run<CUhostFn>);
}

CUresult enqueue_host_function(Call& call, CUstreamCallback& function, void*& data) {
  return enqueue<CUstreamCallback>(call, function, data,
                                   [](CUstream stream, CUresult status, void* queued) {
                                     run<CUstreamCallback>(queued, stream, status);
                                   });
}

bool in_modelled_host_function() { return in_host_function; }

}  // namespace cuguard::managed
