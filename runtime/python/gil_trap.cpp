#include "runtime/python/gil_trap.hpp"

#include <array>
#include <csetjmp>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "runtime/base/os/imports.hpp"
#include "runtime/python/lifecycle.hpp"

namespace cuguard::python {
namespace {

struct Trap {
  const TrappedRun* run;
  bool may_jump;
  std::jmp_buf exit;
};

constinit thread_local Trap* innermost = nullptr;
constinit std::atomic<std::uint32_t> lives_trapped{0};

void count_claim(int change) {
  if (innermost != nullptr && innermost->run->gil_claims != nullptr) {
    *innermost->run->gil_claims += change;
  }
}

const Api& leave_if_too_late() {
  const Api& python = *bound_api;
  if (innermost == nullptr || !innermost->may_jump) return python;
  const Phase phase = current_phase(python);
  const bool too_late = innermost->run->began_late ? phase != Phase::open : phase == Phase::closed;
  if (!too_late || keeps_gil_access(python)) return python;
  if (innermost->run->should_abandon()) std::longjmp(innermost->exit, 1);
  innermost->may_jump = false;
  return python;
}

int ensure_gil() {
  count_claim(+1);
  return leave_if_too_late().ensure_gil();
}

void release_gil(int state) {
  bound_api.load()->release_gil(state);
  count_claim(-1);
}

void* new_thread_state(void* interpreter) {
  return leave_if_too_late().new_thread_state(interpreter);
}

template <auto Api::* attach>
void attach_thread(void* thread_state) {
  count_claim(+1);
  (leave_if_too_late().*attach)(thread_state);
  count_claim(-1);
}

auto redirections(const Api& python) {
  const auto redirect = []<class Function>(const char* name, Function* from, Function* to) {
    return os::Redirection{name, reinterpret_cast<void*>(from), reinterpret_cast<void*>(to)};
  };
  return std::array{
      redirect("PyGILState_Ensure", python.ensure_gil, ensure_gil),
      redirect("PyGILState_Release", python.release_gil, release_gil),
      redirect("PyThreadState_New", python.new_thread_state, new_thread_state),
      redirect("PyEval_AcquireThread", python.acquire_thread, attach_thread<&Api::acquire_thread>),
      redirect("PyEval_RestoreThread", python.restore_thread, attach_thread<&Api::restore_thread>),
  };
}

}  // namespace

void trap_gil_in(const os::Module& module, const Api& python) {
  os::redirect_imports(module, redirections(python));
}

void trap_gil_everywhere(const Api& python) {
  // Done once for each Py_Initialize. Racing threads each do it all, so none goes on too early.
  const std::uint32_t lives = interpreter_life() + 1;
  if (lives_trapped == lives) return;
  os::redirect_imports_everywhere(redirections(python));
  lives_trapped = lives;
}

void run_trapped(const Api& python, const TrappedRun& run, absl::FunctionRef<void()> code) {
  if (run.began_late) trap_gil_everywhere(python);
  Trap trap;
  trap.run = &run;
  // A caller that holds the GIL expects to hold it afterwards, which a jump cannot promise.
  trap.may_jump = !python.is_attached();
  const absl::Cleanup restore = [outer = std::exchange(innermost, &trap)] { innermost = outer; };
  if (setjmp(trap.exit) == 0) code();
}

}  // namespace cuguard::python
