#include "call.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <utility>

#include "api.hpp"
#include "errors.hpp"
#include "os/os.hpp"
#include "settings.hpp"

namespace fake {
namespace {

struct LogCallback {
  CUlogsCallback function;
  void* data;
};

constinit thread_local Thread thread_state;
auto& the_lock = *new std::mutex;
auto& log_callbacks = *new std::map<std::uint64_t, LogCallback>;
std::uint64_t last_id = 0;
bool initialized = false;
std::atomic<bool> forked = false;
std::atomic<bool> shut_down = false;

void admit(const EntryPoint& entry, const Thread& thread) {
  if (entry.rule == Rule::lookup) return;
  const CUresult injected = injected_fault(entry);
  require(injected == CUDA_SUCCESS, injected);
  require(initialized || entry.rule == Rule::before_init, CUDA_ERROR_NOT_INITIALIZED);
  require(entry.rule <= thread.needed, CUDA_ERROR_NOT_PERMITTED);
}

[[noreturn]] void sleep_for_ever() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

// A forked child has none of the driver's threads, and perhaps a lock that one of them held.
CUresult answer_in_forked_child(std::string_view name) {
  const auto is_any = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  if (is_any({"cuStreamDestroy", "cuStreamSynchronize", "cuEventSynchronize"})) sleep_for_ever();
  if (is_any({"cuStreamQuery", "cuEventQuery"})) return CUDA_ERROR_NOT_READY;
  if (name == "cuMemFreeAsync") return CUDA_ERROR_OUT_OF_MEMORY;
  return is_any({"cuEventRecord", "cuEventDestroy", "cuStreamWaitEvent", "cuStreamIsCapturing",
                 "cuMemsetD8Async", "cuGraphLaunch", "cuUserObjectRelease"})
             ? CUDA_SUCCESS
             : CUDA_ERROR_NOT_INITIALIZED;
}

void log_line(std::string message) {
  const auto callbacks = log_callbacks;
  const HostCode host_code(Rule::lookup);
  for (const auto& [id, callback] : callbacks) {
    callback.function(callback.data, CU_LOG_LEVEL_ERROR, message.data(), message.size());
  }
}

void log_failure(const Call& call, const std::string& reason) {
  if (!reason.empty()) log_line(reason);
  log_line("Returning " + std::to_string(call.status) + " (" + error_name(call.status) + ") from " +
           std::string(call.entry.symbol));
}

}  // namespace

Thread& this_thread() { return thread_state; }
std::uint64_t next_id() { return ++last_id; }
std::mutex& driver_lock() { return the_lock; }

void fail(CUresult code, std::string reason) { throw Failure{code, std::move(reason)}; }

void crash() {
  the_lock.unlock();  // The host's fault handler may call the driver.
  volatile int* volatile nowhere = nullptr;
  *nowhere = 0;
  std::abort();
}

void hang() {
  the_lock.unlock();
  sleep_for_ever();
}

void wait_on(std::condition_variable& condition) {
  std::unique_lock held(the_lock, std::adopt_lock);
  condition.wait(held);  // NOLINT(bugprone-spuriously-wake-up-functions): callers loop
  held.release();
}

HostCode::HostCode(Rule needed)
    : outer_call_(std::exchange(thread_state.call, nullptr)),
      outer_needed_(std::exchange(thread_state.needed, needed)) {
  the_lock.unlock();
}

HostCode::~HostCode() {
  the_lock.lock();
  thread_state.call = outer_call_;
  thread_state.needed = outer_needed_;
}

void HostFunction::run_unlocked() const {
  const HostCode host_code(Rule::in_callback);
  function(data);
}

CUresult enter(const EntryPoint& entry, void (*run)(void*), void* body) {
  if (shut_down && entry.name != "cuGetProcAddress") return CUDA_ERROR_DEINITIALIZED;
  if (forked && entry.rule != Rule::lookup) return answer_in_forked_child(entry.name);
  std::unique_lock held(the_lock, std::defer_lock);
  Thread& thread = thread_state;
  if (entry.rule != Rule::lookup) {
    held.lock();
    if (thread.id == 0) thread.id = next_id();
  }
  Call call{entry};
  std::string reason;
  thread.call = &call;
  try {
    admit(entry, thread);
    run(body);
  } catch (const Failure& failure) {
    call.status = failure.code;
    reason = failure.reason;
  }
  thread.call = nullptr;
  for (const HostFunction& destructor : call.destructors) destructor.run_unlocked();
  const bool failed = call.status != CUDA_SUCCESS && call.status != CUDA_ERROR_NOT_READY;
  if (failed && held && thread.needed != Rule::lookup && !log_callbacks.empty()) {
    log_failure(call, reason);
  }
  return call.status;
}

void api::cuInit(unsigned flags) {
  require(flags == 0);
  require(!settings().limited.empty(), CUDA_ERROR_NO_DEVICE);
  if (std::exchange(initialized, true)) return;
  os::call_in_forked_child([] { forked = true; });
  std::atexit([] { shut_down = true; });
}

void api::cuLogsRegisterCallback(CUlogsCallback function, void* data, CUlogsCallbackHandle* out) {
  require(function != nullptr);
  const std::uint64_t id = next_id();
  log_callbacks[id] = {function, data};
  put_if_asked(out, reinterpret_cast<CUlogsCallbackHandle>(id));
}

void api::cuLogsUnregisterCallback(CUlogsCallbackHandle handle) {
  require(log_callbacks.erase(reinterpret_cast<std::uint64_t>(handle)) == 1);
}

}  // namespace fake
