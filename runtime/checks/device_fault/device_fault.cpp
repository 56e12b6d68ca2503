#include "runtime/checks/device_fault/device_fault.hpp"

#include <algorithm>
#include <map>

#include "runtime/checks/device_fault/wording.hpp"
#include "runtime/driver/sticky_errors.hpp"
#include "runtime/state/order/streams.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard::device_fault {
namespace {

constexpr std::size_t most_risks_kept = 64;

// One fault fails every context on its device, and may go on failing them after a reset.
struct FailedDevice {
  std::uint64_t reported_at = 0;   // a stamp; earlier work is no longer suspected
  bool may_have_recovered = true;  // one of its contexts has ended since
};

struct Faults {
  std::map<std::uintptr_t, RiskyWork> risks;  // by number
  std::uintptr_t last_risk = 0;
  std::map<std::optional<CUdevice>, FailedDevice> devices;
  // From the driver's log. The call may have no hook, and may be the program's last.
  std::optional<Symptom> logged;
};

// Announced within the call that this thread is making.
constinit thread_local std::uintptr_t risk_of_call = 0;

bool has_same_stacks(const RiskyWork& one, const RiskyWork& other) {
  const auto stack = [](const LabelledSite& each) { return each.site.stack; };
  return std::ranges::equal(one.stacks, other.stacks, {}, stack, stack);
}

void keep_risk(const RiskyWork& risk) {
  const Locked<Faults> faults;
  const auto known = std::ranges::find_if(
      faults->risks, [&](const auto& each) { return has_same_stacks(each.second, risk); });
  risk_of_call = known != faults->risks.end() ? known->first : ++faults->last_risk;
  faults->risks[risk_of_call] = risk;
  if (faults->risks.size() > most_risks_kept) faults->risks.erase(faults->risks.begin());
}

CallSite site_of_launch(Call& call) {
  return slow_path::is_on(slow_path::checking_memory_fully) ? call.site() : CallSite{};
}

// With CUDA_LAUNCH_BLOCKING a launch is over when it returns, and returns its own fault. Otherwise
// a launch that fails never ran.
bool may_be_at_fault(const Call& call, CUresult result) {
  if (call.entry.effect == Effect::launch && slow_path::is_on(slow_path::launches_block))
    return is_device_fault(result);
  return result == CUDA_SUCCESS ||
         (call.entry.effect == Effect::blocking_transfer && is_device_fault(result));
}

[[gnu::cold, gnu::noinline]] void write_risk(const Call& call, CUresult result) {
  const std::uintptr_t risk = std::exchange(risk_of_call, 0);
  if (!may_be_at_fault(call, result)) return;
  Entry entry = Journalling<Action::transfer, Call>(call.entry, call).describe();
  if (call.entry.effect != Effect::launch) this_thread.write(entry);
  entry.action = Action::take_risk;
  entry.subject = risk;
  this_thread.write(entry);
}

// The slow path's counterpart of what the hooks do.
template <Action action>
[[gnu::flatten]] CUresult write_to_journal(Call& call) {
  constexpr bool is_launch = action <= Action::launch_graph;
  if (slow_path::is_on(slow_path::capturing) && takes_place_in_stream(call.entry.effect) &&
      is_member_of_capture(call.stream())) {
    risk_of_call = 0;
    return call.proceed();
  }
  Journalling<action, Call> journalling(call.entry, call);
  const CUresult result = call.proceed();
  if (result == CUDA_SUCCESS) [[likely]]
    journalling.succeed(is_launch ? site_of_launch(call) : CallSite{});
  if (is_launch && risk_of_call != 0) write_risk(call, result);
  return result;
}

// A copy or set is in the journal only if it takes a risk.
CUresult write_risky_transfer(Call& call) {
  const CUresult result = call.proceed();
  const bool is_done = result == CUDA_SUCCESS && action_of(call.entry) == Action::prove_stream;
  if (is_done) risk_of_call = 0;  // a blocking copy with host memory has ended well
  if (risk_of_call != 0) write_risk(call, result);
  return result;
}

void follow_current_context(Call& call) { note_current_context(call.entry, call); }

void report_fault(const Symptom& symptom, const std::optional<Entry>& failed_launch) {
  const std::optional<CUdevice> device = device_of(symptom.context);
  FailedDevice before;
  bool is_first = false;
  {
    const Locked<Faults> faults;
    is_first = faults->devices.empty();
    FailedDevice& failed = faults->devices[device];
    if (!failed.may_have_recovered || (!device && !is_first)) return;
    before = std::exchange(failed, {draw_stamp(), false});
  }
  Suspects suspects = find_suspects(device, before.reported_at);
  if (failed_launch) suspects.work.push_back(*failed_launch);
  if (!is_first && suspects.work.empty()) return;
  std::vector<RiskyWork> risks;
  for (const Entry& entry : suspects.work) {
    if (entry.action != Action::take_risk) continue;
    if (auto risk = Locked<Faults>()->risks.extract(entry.subject))
      risks.push_back(std::move(risk.mapped()));
  }
  std::erase_if(suspects.work, [](const Entry& each) { return each.action == Action::take_risk; });
  report(describe_fault(symptom, risks, suspects));
}

// That of its stream or event, which need not be the current one.
CUcontext context_of(const Call& call) {
  CUcontext context = nullptr;
  call.for_each_handle([&](Kind kind, void* handle) {
    if (context != nullptr || (kind != Kind::stream && kind != Kind::event)) return;
    const Registry registry(kind, handle);
    if (const Record* record = registry.find(kind, handle)) context = record->context;
  });
  return context != nullptr ? context : call.context();
}

void notice_failure(Call& call, CUresult result) {
  if (!is_device_fault(result)) return;
  std::optional<Symptom> symptom = std::exchange(Locked<Faults>()->logged, std::nullopt);
  if (!symptom || symptom->call == call.entry.name)
    symptom = {call.entry.name, result, driver::error_name(result), nullptr, CallSite::now()};
  symptom->context = context_of(call);
  std::optional<Entry> failed_launch;
  if (call.entry.effect == Effect::launch && may_be_at_fault(call, result)) {
    const CallSite site = site_of_launch(call);
    failed_launch = action_of(call.entry) == Action::launch_graph
                        ? Journalling<Action::launch_graph, Call>(call.entry, call).describe(site)
                        : Journalling<Action::launch_kernel, Call>(call.entry, call).describe(site);
  }
  report_fault(*symptom, failed_launch);
}

void notice_logged_failure(const LoggedFailure& failure) {
  if (!is_device_fault(failure.error)) return;
  if (const Locked<Faults> faults; faults->logged || !faults->devices.empty()) return;
  Symptom symptom{std::string(failure.call), failure.error, std::string(failure.error_name),
                  this_thread.context, CallSite::now()};
  Locked<Faults>()->logged = std::move(symptom);
}

void report_logged_failure() {
  if (existing_process_state<Guarded<Faults>>() == nullptr) return;
  const std::optional<Symptom> symptom = std::exchange(Locked<Faults>()->logged, std::nullopt);
  if (symptom) report_fault(*symptom, std::nullopt);
}

void forget_context(Call&, const ContextEnd& end) {
  this_thread.write({draw_stamp(), Action::prove_context, 0, 0, end.context});
  const std::optional<CUdevice> device = device_of(end.context);
  const Locked<Faults> faults;
  const auto failed = faults->devices.find(device);
  if (failed != faults->devices.end()) failed->second.may_have_recovered = true;
}

template <Action... actions>
void attend_to_actions(const Steps& steps) {
  (steps.around<write_to_journal<actions>>(
       [](const EntryPoint& entry) { return action_of(entry) == actions; }),
   ...);
}

}  // namespace

void attend(const Steps& all_steps) {
  using enum Action;
  const Steps steps = all_steps.when(slow_path::already_slow);
  attend_to_actions<launch_kernel, launch_graph, record_event, wait_for_event, prove_stream,
                    prove_event, prove_context>(steps);
  steps.around<write_risky_transfer>([](const EntryPoint& entry) {
    return takes_place_in_stream(entry.effect) && entry.effect != Effect::launch;
  });
  steps.after<follow_current_context>(changes_current_context);
  risky_work_queued.subscribe(keep_risk);
  call_failed.subscribe(notice_failure);
  driver_logged_failure.subscribe(notice_logged_failure);
  context_ending.subscribe([](Call&, const ContextEnd&) { report_logged_failure(); });
  context_ended.subscribe(forget_context);
  process_ending.subscribe(report_logged_failure);
  process_aborting.subscribe(report_logged_failure);
}

}  // namespace cuguard::device_fault
