#include "runtime/checks/device_fault/device_fault.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/checks/device_fault/wording.hpp"
#include "runtime/state/order/side_effects.hpp"
#include "runtime/state/order/streams.hpp"

namespace cuguard::device_fault {
namespace {

constexpr std::size_t most_risks_kept = 64;

struct Faults {
  std::map<std::uintptr_t, RiskyWork> risks;  // by number
  std::uintptr_t last_risk = 0;
  std::set<CUcontext> failed_contexts;
  bool has_reported = false;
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

// With CUDA_LAUNCH_BLOCKING a launch returns its own fault. Otherwise one that fails never ran.
bool may_have_faulted(const Call& call, CUresult result) {
  if (name_of_sticky(result) == nullptr) return false;
  return call.entry.effect == Effect::launch ? launches_block()
                                             : call.entry.effect == Effect::blocking_transfer;
}

CallSite site_of_work(Call& call) {
  const bool has_stack =
      call.entry.effect == Effect::launch && slow_path::is_on(slow_path::checking_memory_fully);
  return has_stack ? call.site() : CallSite{};
}

// The slow path's counterpart of what the hooks do.
CUresult write_to_journal(Call& call) {
  Journalling journalling(call.entry, call);
  const CUresult result = call.proceed();
  const bool is_queued = takes_place_in_stream(call.entry.effect);
  if (result == CUDA_SUCCESS && !(is_queued && is_captured(call.stream())))
    journalling.succeed(site_of_work(call));
  return result;
}

CUresult write_risk_to_journal(Call& call) {
  const CUresult result = call.proceed();
  const std::uintptr_t risk = std::exchange(risk_of_call, 0);
  if (risk == 0 || (result != CUDA_SUCCESS && !may_have_faulted(call, result))) return result;
  CUstream stream = call.stream();
  Entry entry{latest_stamp, Action::take_risk, risk, key_of(stream),
              is_default_stream(stream) ? this_thread.current_context() : nullptr};
  // These do not count as the call's own entry, which is still to be written.
  const std::uint64_t written = this_thread.entries_written;
  this_thread.write(entry);
  entry.action = Action::transfer;
  if (call.entry.effect != Effect::launch) this_thread.write(entry);
  this_thread.entries_written = written;
  return result;
}

void report_fault(const Symptom& symptom, const std::optional<Entry>& failed_launch) {
  Suspects suspects = find_suspects();
  this_thread.write({draw_stamp(), Action::prove_everything});
  if (failed_launch) suspects.work.push_back(*failed_launch);
  std::vector<RiskyWork> risks;
  {
    const Locked<Faults> faults;
    // One fault fails every context on its device, and goes on failing them after a reset.
    if (std::exchange(faults->has_reported, true) && suspects.work.empty()) return;
    for (const Entry& entry : suspects.work) {
      if (entry.action != Action::take_risk) continue;
      if (auto risk = faults->risks.extract(entry.subject))
        risks.push_back(std::move(risk.mapped()));
    }
  }
  std::erase_if(suspects.work, [](const Entry& each) { return each.action == Action::take_risk; });
  report(describe_fault(symptom, risks, suspects));
}

void notice_failure(Call& call, CUresult result) {
  if (name_of_sticky(result) == nullptr) return;
  CUcontext context = driver::current_context();
  std::optional<Symptom> symptom;
  bool is_first = false;
  {
    const Locked<Faults> faults;
    symptom = std::exchange(faults->logged, std::nullopt);
    if (!faults->failed_contexts.insert(context).second) return;
    is_first = !faults->has_reported;
  }
  if (!symptom || symptom->call == call.entry.name)
    symptom = {call.entry.name, result, CallSite::now()};
  std::optional<Entry> failed_launch;
  if (is_first && call.entry.effect == Effect::launch && may_have_faulted(call, result)) {
    failed_launch = Journalling(call.entry, call).describe();
    failed_launch->site = site_of_work(call);
  }
  report_fault(*symptom, failed_launch);
}

void notice_logged_failure(const LoggedFailure& failure) {
  if (name_of_sticky(failure.error) == nullptr) return;
  if (const Locked<Faults> faults; faults->logged || faults->has_reported) return;
  Symptom symptom{std::string(failure.call), failure.error, CallSite::now()};
  Locked<Faults>()->logged = std::move(symptom);
}

void report_logged_failure() {
  if (existing_process_state<Guarded<Faults>>() == nullptr) return;
  const std::optional<Symptom> symptom = std::exchange(Locked<Faults>()->logged, std::nullopt);
  if (symptom) report_fault(*symptom, std::nullopt);
}

void forget_context(Call&, const ContextEnd& end) {
  this_thread.write({draw_stamp(), Action::prove_context, 0, 0, end.context});
  Locked<Faults>()->failed_contexts.erase(end.context);
}

}  // namespace

void attend(const Steps& steps) {
  steps.when(slow_path::already_slow).around<write_to_journal>(is_journalled);
  steps.when(slow_path::already_slow).around<write_risk_to_journal>([](const EntryPoint& entry) {
    return takes_place_in_stream(entry.effect);
  });
  risky_work_queued.subscribe(keep_risk);
  call_failed.subscribe(notice_failure);
  driver_logged_failure.subscribe(notice_logged_failure);
  context_ending.subscribe([](Call&, const ContextEnd&) { report_logged_failure(); });
  context_ended.subscribe(forget_context);
  process_ending.subscribe(report_logged_failure);
  process_aborting.subscribe(report_logged_failure);
}

}  // namespace cuguard::device_fault
