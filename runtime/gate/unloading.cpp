#include "runtime/gate/unloading.hpp"

#include <algorithm>
#include <new>

#include "runtime/base/os/process.hpp"
#include "runtime/base/process_state.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/gate/activity.hpp"
#include "runtime/gate/findings.hpp"
#include "runtime/python/lifecycle.hpp"

namespace cuguard::gate {
namespace {

constinit thread_local Unloading* on_this_thread = nullptr;

void wait_for_callbacks_of(const Origin& origin) {
  const auto* callbacks = existing_process_state<Callbacks>();
  if (callbacks == nullptr) return;
  const Activity* running = nullptr;
  const auto none_running = [&] {
    running = callbacks->find_on_other_thread(
        [&](const Activity&, const void* subject) { return subject == &origin; });
    return running == nullptr;
  };
  // A callback that has just told the host it is done needs a moment to return.
  if (wait_until(none_running, Seconds(0.1))) return;
  report_unload_under_callback(origin, *running);
  if (!protecting()) return;
  const Seconds patience = callback_patience(settings().sync_timeout);
  if (!wait_until(none_running, patience)) report_stall_at_unload(*running, patience);
}

// Two threads can each find the same library missing.
bool claim_for_closing(Origin& origin, const CallSite& closed) {
  if (origin.has_closer.exchange(true)) return false;
  origin.closed = closed;
  return true;
}

bool is_still_loaded(const Origin& origin) {
  const auto module = os::module_of(reinterpret_cast<const void*>(origin.module.begin));
  return module && module->tables == origin.module.tables;
}

}  // namespace

// A dlclose made by a destructor is put off by the loader and becomes part of the outer one.
Unloading::Unloading() : outermost_(on_this_thread == nullptr) {
  if (!outermost_) return;
  on_this_thread = this;
  const os::KeepLastError keep;
  try {
    if (has_callees()) closed_ = CallSite::now();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a report will lack this stack
  }
}

Unloading::~Unloading() {
  if (!outermost_) return;
  on_this_thread = nullptr;
  note_unmapped();
  const os::KeepLastError keep;
  try {
    // A library without the C runtime's start files, or bound with RTLD_DEEPBIND, goes unannounced.
    for (Origin* origin : mapped_origins()) {
      if (!is_still_loaded(*origin) && claim_for_closing(*origin, closed_)) {
        origin->mapping = Mapping::gone;
      }
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): its callbacks stay unguarded
  }
}

Unloading* Unloading::current() { return on_this_thread; }

void Unloading::note_finalized(const void* address) try {
  const os::KeepLastError keep;
  python::forget_interpreter_at(address);
  for (Origin* origin : mapped_origins()) {
    if (!origin->module.contains(address)) continue;
    leaving_.reserve(leaving_.size() + 1);
    if (claim_for_closing(*origin, closed_)) leaving_.push_back(origin);
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is found missing afterwards
}

void Unloading::allow_callbacks() {
  ++allowances_;
  for (Origin* origin : leaving_) origin->mapping = Mapping::present;
}

void Unloading::hold_callbacks() {
  if (--allowances_ > 0) return;
  for (Origin* origin : leaving_) origin->mapping = Mapping::leaving;
  for (const Origin* origin : leaving_) wait_for_callbacks_of(*origin);
}

void Unloading::note_unmapped() {
  for (Origin* origin : leaving_) origin->mapping = Mapping::gone;
  leaving_.clear();
}

bool Unloading::includes(const Origin& origin) const {
  return std::ranges::find(leaving_, &origin) != leaving_.end();
}

bool is_being_closed_here(const Origin& origin) {
  return on_this_thread != nullptr && on_this_thread->includes(origin);
}

bool wait_for_reprieve(const Origin& origin) {
  wait_until([&] { return origin.mapping != Mapping::leaving; },
             callback_patience(settings().sync_timeout));
  return origin.mapping == Mapping::present;
}

}  // namespace cuguard::gate
