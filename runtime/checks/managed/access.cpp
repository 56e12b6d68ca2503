#include "runtime/checks/managed/access.hpp"

#include <fmt/core.h>

#include "runtime/base/settings.hpp"
#include "runtime/checks/managed/faults.hpp"
#include "runtime/driver/own_calls.hpp"
#include "runtime/stacks/symbols.hpp"
#include "runtime/state/contexts.hpp"
#include "runtime/state/order/device_model.hpp"
#include "runtime/state/order/submission.hpp"

namespace cuguard::managed {
namespace {

using os::FaultVerdict;

// The pages may have opened since the fault, so an access that the model allows is tried again.
constexpr unsigned most_unexplained_faults = 100;

std::string describe(const Launch& launch) {
  const std::string name = mangled(launch.kernel);
  return name.empty() ? launch.call : "kernel " + os::demangle(name.c_str());
}

std::string describe(const os::Fault& fault, const Allocation& allocation) {
  return fmt::format("host {} of managed memory at {:#x} (byte {} of {})",
                     fault.is_write ? (*fault.is_write ? "write" : "read") : "access",
                     fault.address, fault.address - allocation.begin, allocation.size);
}

struct Outstanding {
  StreamId timeline;
  std::uint64_t number;
  CUevent tail;
};

// Also the work behind host functions: it does not hold the GPU yet, but its results are wanted.
// With `everything`, also the operations that by the rules leave the GPU idle.
std::vector<Outstanding> outstanding_work(DeviceModel& model, const Allocation& allocation,
                                          bool everything) {
  const bool is_single =
      allocation.attachment.scope == CU_MEM_ATTACH_SINGLE && allocation.coming_attachments.empty();
  std::vector<Outstanding> work;
  model.timelines.for_each_unproven([&](const Timeline& timeline) {
    if (!timeline.on_limited_device || (is_single && timeline.id != allocation.attachment.stream))
      return;
    if (!timeline.batches.empty() || (everything && timeline.proven < timeline.tail_number)) {
      work.push_back({timeline.id, timeline.tail_number, timeline.tail});
    }
  });
  return work;
}

}  // namespace

std::optional<FaultVerdict> AccessInquiry::advance() try {
  if (!finding_) {
    if (const std::optional<FaultVerdict> verdict = examine()) return verdict;
  }
  return finding_ ? heal() : std::nullopt;
} catch (const std::bad_alloc&) {
  return FaultVerdict::not_ours;
}

std::optional<FaultVerdict> AccessInquiry::examine() {
  Finding finding{Check::managed_access_while_busy};
  std::optional<Launch> launch;
  std::string stream;
  CallSite destroyed;
  CallSite allocated;
  {
    const Locked<DeviceModel> model;
    Allocation* allocation = model->find(access_.fault.address);
    if (allocation == nullptr) return FaultVerdict::not_ours;
    Retries& retries = *access_.retries;
    if (retries.launches != model->timelines.launches()) retries = {0, model->timelines.launches()};
    if (const Timeline* holder = model->holder_of(*allocation)) {
      launch = holder->batches.front().launch;
      stream = stream_name(holder->stream, holder->number);
      destroyed = holder->destroyed;
    } else if (process_state<Submissions>().in_progress != 0 && !wait_.obstacle()) {
      return std::nullopt;
    } else if (++retries.count < most_unexplained_faults) {
      return FaultVerdict::resume;
    } else if (allocation->emulated()) {
      return FaultVerdict::not_ours;
    }
    retries.count = 0;
    follows_the_rules_ = launch.has_value();
    finding.message = describe(access_.fault, *allocation);
    allocated = allocation->allocated;
  }
  finding.message +=
      launch ? fmt::format(" while {} on {} was not synchronized", describe(*launch), stream)
             : " while the GPU was held by work that cuguard did not see";
  if (destroyed) finding.message += "; destroying that stream did not synchronize it";
  finding.stacks = {{"accessed", access_.stack.to_call_site()},
                    {"launched", launch ? launch->site : CallSite{}},
                    {"destroyed", destroyed},
                    {"allocated", allocated}};
  finding_ = std::move(finding);
  if (settings().managed_fault != ManagedFault::heal) return stop("");
  return std::nullopt;
}

std::optional<FaultVerdict> AccessInquiry::heal() {
  std::vector<Outstanding> work;
  bool is_open = false;
  {
    const Locked<DeviceModel> model;
    Allocation* allocation = model->find(access_.fault.address);
    if (allocation == nullptr) return FaultVerdict::not_ours;
    is_open = model->holder_of(*allocation) == nullptr;
    work = outstanding_work(*model, *allocation, !follows_the_rules_);
  }
  if (work.empty() && !follows_the_rules_) return stop_waiting("no work is known to wait for");
  // A callback cannot wait for the work that is queued behind it.
  if (work.empty() || (is_open && access_.in_callback)) {
    return resume("waited for the work, then resumed the access");
  }

  const driver::RelaxedCaptureMode relaxed;
  if (!relaxed.entered()) return stop_waiting("the driver refused to be asked");
  bool all_done = true;
  for (const auto& [timeline, number, tail] : work) {
    const CUresult state = tail != nullptr ? DRIVER(cuEventQuery)(tail) : CUDA_ERROR_NOT_FOUND;
    all_done &= state == CUDA_SUCCESS;
    if (state == CUDA_SUCCESS) {
      ChangingModel()->timelines.prove(timeline, number);
    } else if (state != CUDA_ERROR_NOT_READY) {
      return stop_waiting(fmt::format("waiting failed with {}", driver::error_name(state)));
    }
  }
  follows_the_rules_ |= all_done;
  const std::optional<std::string> obstacle = all_done ? std::nullopt : wait_.obstacle();
  return obstacle ? std::optional(stop_waiting(*obstacle)) : std::nullopt;
}

// The GPU can use emulated pages while they are open, as it can managed memory on Linux. They stay
// open, since work that waits for one access is likely to wait for the next.
FaultVerdict AccessInquiry::stop_waiting(const std::string& obstacle) {
  bool is_opened = false;
  {
    const Locked<DeviceModel> model;
    Allocation* allocation = model->find(access_.fault.address);
    is_opened = allocation != nullptr && allocation->emulated();
    if (is_opened) {
      ++allocation->holds;
      model->update_pages_of(*allocation);
    }
  }
  if (!is_opened) return stop(obstacle);
  finding_->message += "; a real limited device could not heal it: " + obstacle;
  return resume("opened the allocation for good, then resumed the access");
}

FaultVerdict AccessInquiry::resume(const char* action) {
  finding_->action = action;
  finding_->severity = Severity::warning;
  report(*finding_);
  return FaultVerdict::resume;
}

FaultVerdict AccessInquiry::stop(const std::string& obstacle) {
  finding_->action = "the process dies by the fault";
  if (!obstacle.empty()) finding_->message += "; it cannot be healed: " + obstacle;
  report(*finding_);
  print_summary();
  return FaultVerdict::die;
}

}  // namespace cuguard::managed
