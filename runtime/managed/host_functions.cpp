#include "runtime/managed/host_functions.hpp"

#include "runtime/attention.hpp"
#include "runtime/managed/streams.hpp"
#include "runtime/managed/with_timeline.hpp"

namespace cuguard::managed {
namespace {

constinit thread_local bool in_host_function = false;

}  // namespace

HostFunction::HostFunction(Call& call) {
  if (!attention::on(attention::ordering_streams)) return;
  const CallSite& site = call.site();
  with_running_timeline(call.stream(), [&](Model& model, Timeline& timeline) {
    model.timelines.add_implicit_waits(timeline);
    earlier_work_ = model.timelines.end_of(timeline);
    number_ = model.timelines.add_host_function(timeline);
    timeline.last_operation = site;
    timeline_ = timeline.id;
  });
}

void HostFunction::start() {
  accept(earlier_work_);
  in_host_function = timeline_ != 0;
}

void HostFunction::finish(bool ran) {
  if (timeline_ == 0) return;
  const ChangingModel model;
  model->timelines.finish_host_function(timeline_, number_);
  model->timelines.note_change();
  if (!ran) return;
  in_host_function = false;
  model->timelines.prove(timeline_, number_);
}

PossibleHostNode::PossibleHostNode()
    : EverythingOpen(!in_host_function && attention::on(attention::limited_device)) {}

EverythingOpen::EverythingOpen(bool holds) : holds_(holds) {
  if (holds_) ChangingModel()->hold_everything_open(1);
}

EverythingOpen::~EverythingOpen() {
  if (holds_) ChangingModel()->hold_everything_open(-1);
}

}  // namespace cuguard::managed
