// Callbacks and thread-locals that take the GIL without asking whether they still can.
#include <Python.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

#include "call.hpp"

namespace {

struct ContextHolder {
  int (*release)(int device) = nullptr;
  const Call* first = nullptr;
  PyInterpreterState* interpreter = nullptr;

  ~ContextHolder() {
    if (first != nullptr) (*first)();
    if (interpreter == nullptr) {
      PyGILState_Release(PyGILState_Ensure());
    } else {  // as pybind11 does it
      PyThreadState* state = PyThreadState_New(interpreter);
      PyEval_AcquireThread(state);
      PyThreadState_Clear(state);
      PyEval_ReleaseThread(state);
      PyThreadState_Delete(state);
    }
    dprintf(STDOUT_FILENO, "context released: %d\n", release(0));
  }
};

struct Log {
  const char* line = nullptr;
  const Call* last = nullptr;

  ~Log() {
    dprintf(STDOUT_FILENO, "%s\n", line);
    if (last != nullptr) (*last)();
  }
};

std::atomic<bool> sleeping{false};

}  // namespace

extern "C" {

void call_python(PyObject* callable) noexcept {
  const PyGILState_STATE state = PyGILState_Ensure();
  Py_DecRef(PyObject_CallObject(callable, nullptr));
  PyGILState_Release(state);
}

void call_python_from_stream(void*, int, PyObject* callable) { call_python(callable); }

void call_python_then_sleep(PyObject* callable) {
  call_python(callable);
  sleeping = true;
  usleep(2'800'000);
}

int is_sleeping() { return sleeping ? 1 : 0; }

void write_line(const char* line) { dprintf(STDOUT_FILENO, "%s\n", line); }

// Destructors run in reverse order, so one log is flushed before the context goes and one after.
void hold_context(int (*release)(int), PyInterpreterState* interpreter, const Call* first,
                  const Call* last) {
  thread_local const Log older{"older log flushed", last};
  thread_local const ContextHolder holder{release, first, interpreter};
  thread_local const Log newer{"newer log flushed"};
}

}  // extern "C"
