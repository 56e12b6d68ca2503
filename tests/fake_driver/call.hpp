// The frame round every call. One lock guards all of the driver's state; it is let go only to wait
// and to run the host's code. No state is ever destroyed, so calls may go on during exit.
#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "cuda_abi.hpp"

namespace fake {

struct Context;

// When an entry point may be called. Each rule also allows what those below it allow.
enum class Rule { lookup, before_init, in_callback, ordinary };

struct EntryPoint {
  constexpr EntryPoint(std::string_view exported, int first_version, Rule when)
      : symbol(exported),
        name(exported.substr(0, exported.find('_'))),
        per_thread(exported.ends_with("_ptsz") || exported.ends_with("_ptds")),
        since(per_thread && first_version < 7000 ? 7000 : first_version),
        rule(when) {}

  std::string_view symbol;
  std::string_view name;  // as the resolver knows it
  bool per_thread;
  int since;
  Rule rule;
};

struct HostFunction {
  CUhostFn function;
  void* data;

  void run_unlocked() const;
};

struct Call {
  const EntryPoint& entry;
  CUresult status = CUDA_SUCCESS;         // for answers too common to throw, such as NOT_READY
  std::vector<HostFunction> destructors;  // run before the call returns
};

// Has no destructor, so that it outlasts the host's thread-locals.
struct Thread {
  std::uint64_t id = 0;
  Call* call = nullptr;
  Rule needed = Rule::ordinary;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::size_t depth = 0;
  std::array<Context*, 64> contexts{};
};

Thread& this_thread();
std::uint64_t next_id();

struct Failure {
  CUresult code;
  std::string reason;  // for the log, if the real driver gives one
};

[[noreturn]] void fail(CUresult code, std::string reason = {});
// Dies as the real driver does when it follows a pointer into freed memory.
[[noreturn]] void crash();
// Never returns, as when the real driver waits for a lock in freed memory. Other threads go on.
[[noreturn]] void hang();

// Lets a graph tell that an object has gone, even once another has its address.
struct Lifeline {
  std::shared_ptr<void> token = std::make_shared<char>();
};

inline void require(bool condition, CUresult code = CUDA_ERROR_INVALID_VALUE,
                    const char* reason = "") {
  if (!condition) fail(code, reason);
}

template <class T>
T& required(T* pointer, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  require(pointer != nullptr, code);
  return *pointer;
}

template <class T>
T& crash_unless(T* object) {
  if (!object) crash();
  return *object;
}

template <class T>
void put_if_asked(T* out, const std::type_identity_t<T>& value) {
  if (out) *out = value;
}

std::mutex& driver_lock();
void wait_on(std::condition_variable& condition);

// Lets the lock go while the host's code runs, and limits the calls that it may make.
class HostCode {
 public:
  explicit HostCode(Rule needed);
  ~HostCode();
  HostCode(const HostCode&) = delete;
  HostCode& operator=(const HostCode&) = delete;

 private:
  Call* outer_call_;
  Rule outer_needed_;
};

CUresult enter(const EntryPoint& entry, void (*run)(void*), void* body);

}  // namespace fake
