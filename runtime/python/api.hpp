// The CPython in this process: the functions that cuguard calls, and the layout of its structures.
#pragma once

#include <atomic>
#include <cstddef>

#include "runtime/base/os/modules.hpp"
#include "runtime/python/layout.hpp"

namespace cuguard::python {

struct Api {
  using Object = void;
  struct MethodDefinition {
    const char* name;
    Object* (*function)(Object* self, Object* argument);
    int flags;
    const char* documentation;
  };

  const Layout* layout = nullptr;
  os::AddressRange code;
  const void* code_type = nullptr;  // null if frames cannot be read

  // Callable without the GIL, also after Py_Finalize.
  int (*is_initialized)();
  int (*is_finalizing)();
  void* (*own_thread_state)();
  void* (*current_thread_state)();
  unsigned long (*thread_identifier)();

  // Callable without the GIL while the interpreter runs.
  std::ptrdiff_t (*string_length)(const Object*);
  char32_t (*string_character)(const Object*, std::ptrdiff_t);
  std::ptrdiff_t (*count_guards)(void* interpreter);  // null before 3.15
  int (*add_pending_call)(int (*)(void*), void*);
  int (*ensure_gil)();
  void* (*new_thread_state)(void*);
  void (*acquire_thread)(void*);
  void (*restore_thread)(void*);

  void (*release_gil)(int);
  void* (*save_thread)();
  void* (*current_interpreter)();
  void* (*main_interpreter)();
  void* (*current_frame)();
  int (*at_exit)(void (*)());
  Object* (*import_at_level)(const char*, Object*, Object*, Object*, int);
  Object* (*new_capsule)(void*, const char*, void (*)(Object*));
  int (*set_capsule_destructor)(Object*, void (*)(Object*));
  Object* (*new_function)(MethodDefinition*, Object* self, Object* module);
  Object* (*call_method)(Object*, const char* name, const char* format, ...);
  Object* (*build_value)(const char* format, ...);
  int (*is_true)(Object*);
  void (*release)(Object*);
  int (*error_matches)(Object*);
  void (*clear_error)();
  Object** import_error;

  // Not PyImport_ImportModule, which wants `__import__` in the builtins of whatever frame is
  // running.
  Object* import_module(const char* name) const {
    return import_at_level(name, nullptr, nullptr, nullptr, 0);
  }

  // Whether this thread may use Python objects now. Async-signal-safe.
  bool is_attached() const {
    const void* own = own_thread_state();
    return own != nullptr && own == current_thread_state();
  }
};

// Null until discover() has found a Python, and again once its library is closed. A version that
// is not in `layouts` is never bound, so cuguard treats its process as one without Python.
extern constinit std::atomic<const Api*> bound_api;

// For each module as it is loaded.
void notice_module(const os::Module& module);

// Binds the Python that was noticed, if it is not bound already. Returns whether it has just been
// bound. Throws std::bad_alloc.
bool discover();

}  // namespace cuguard::python
