// A Python extension whose callback and thread-local take the GIL without asking whether they can.
#include <windows.h>

#include <cstring>

#include "tests/support/log.hpp"

// Bound through python3.dll, as an extension for the stable ABI is.
extern "C" {
int PyGILState_Ensure();
void PyGILState_Release(int);
void* PyObject_CallObject(void*, void*);
}

namespace {

void say(const char* line) {
  DWORD written = 0;
  WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), line, std::strlen(line), &written, nullptr);
}

struct {
  int (*function)(void*);
  void* argument;
} last_call;

DWORD holder_thread = 0;

// Where Microsoft's C runtime destroys thread-locals.
void on_thread_event(void*, DWORD reason, void*) {
  const bool ending = reason == DLL_THREAD_DETACH || reason == DLL_PROCESS_DETACH;
  if (!ending || GetCurrentThreadId() != holder_thread) return;
  PyGILState_Release(PyGILState_Ensure());
  say("thread-local destroyed\n");
}
[[gnu::section(".CRT$XLY"), gnu::used]] const PIMAGE_TLS_CALLBACK tls_callback = on_thread_event;

}  // namespace

extern "C" {

void* PyInit_extension() { return nullptr; }

void call_python(void* callable) noexcept {
  const int state = PyGILState_Ensure();
  PyObject_CallObject(callable, nullptr);
  PyGILState_Release(state);
}

void hold_thread_local() { holder_thread = GetCurrentThreadId(); }

void wait_for_report() {
  while (!has_reported()) Sleep(50);
}

void plan_last_call(int (*function)(void*), void* argument) { last_call = {function, argument}; }
void make_last_call() {
  say("calling\n");
  say(last_call.function(last_call.argument) == 0 ? "done\n" : "failed\n");
}

}  // extern "C"
