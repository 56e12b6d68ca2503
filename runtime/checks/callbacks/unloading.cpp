#include "runtime/checks/callbacks/unloading.hpp"

#include <algorithm>
#include <new>

#include "runtime/base/process_state.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/checks/callbacks/findings.hpp"
#include "runtime/python/lifecycle.hpp"

namespace cuguard::callbacks {
namespace {

constinit thread_local Unloading* on_this_thread = nullptr;

void wait_for_callbacks_of(const CodeSource& source) {
  const auto* callbacks = existing_process_state<Callbacks>();
  if (callbacks == nullptr) return;
  const Activity* running = nullptr;
  const auto none_running = [&] {
    running = callbacks->find_on_other_thread(
        [&](const Activity&, const void* subject) { return subject == &source; });
    return running == nullptr;
  };
  // A callback that has just told the host it is done needs a moment to return.
  if (wait_until(none_running, Seconds(0.1))) return;
  if (!report_unload_under_callback(source, *running)) return;
  const Seconds timeout = callback_timeout(settings().sync_timeout);
  if (!wait_until(none_running, timeout)) report_stall_at_unload(*running, timeout);
}

// Two threads can each find the same library missing.
bool claim_for_closing(CodeSource& source, const CallSite& closed) {
  if (source.has_closer.exchange(true)) return false;
  source.closed = closed;
  return true;
}

bool is_still_loaded(const CodeSource& source) {
  const auto module = os::module_of(reinterpret_cast<const void*>(source.module.begin));
  return module && module->tables == source.module.tables;
}

}  // namespace

// A dlclose made by a destructor is put off by the loader and becomes part of the outer one.
Unloading::Unloading() : outermost_(on_this_thread == nullptr) {
  if (!outermost_) return;
  on_this_thread = this;
  const os::KeepLastError keep;
  try {
    if (slow_path::is_on(slow_path::has_callbacks)) closed_ = CallSite::now();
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
    for (CodeSource* source : mapped_sources()) {
      if (!is_still_loaded(*source) && claim_for_closing(*source, closed_)) {
        source->mapping = Mapping::gone;
      }
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): its callbacks stay unguarded
  }
}

Unloading* Unloading::current() { return on_this_thread; }

void Unloading::note_finalized(const void* address) try {
  const os::KeepLastError keep;
  python::forget_interpreter_at(address);
  for (CodeSource* source : mapped_sources()) {
    if (!source->module.contains(address)) continue;
    leaving_.reserve(leaving_.size() + 1);
    if (claim_for_closing(*source, closed_)) leaving_.push_back(source);
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is found missing afterwards
}

void Unloading::allow_callbacks() {
  ++allowances_;
  for (CodeSource* source : leaving_) source->mapping = Mapping::present;
}

void Unloading::hold_callbacks() {
  if (--allowances_ > 0) return;
  for (CodeSource* source : leaving_) source->mapping = Mapping::leaving;
  for (const CodeSource* source : leaving_) wait_for_callbacks_of(*source);
}

void Unloading::note_unmapped() {
  for (CodeSource* source : leaving_) source->mapping = Mapping::gone;
  leaving_.clear();
}

bool Unloading::includes(const CodeSource& source) const {
  return std::ranges::find(leaving_, &source) != leaving_.end();
}

bool is_being_closed_here(const CodeSource& source) {
  return on_this_thread != nullptr && on_this_thread->includes(source);
}

bool wait_for_reprieve(const CodeSource& source) {
  wait_until([&] { return source.mapping != Mapping::leaving; },
             callback_timeout(settings().sync_timeout));
  return source.mapping == Mapping::present;
}

}  // namespace cuguard::callbacks
