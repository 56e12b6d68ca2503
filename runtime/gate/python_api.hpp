// The few CPython functions that the gate calls, found in the running process (3.9 and later).
#pragma once

#include <atomic>

namespace cuguard::gate {

struct PythonApi {
  using Object = void;
  struct MethodDefinition {
    const char* name;
    Object* (*function)(Object* self, Object* argument);
    int flags;
    const char* documentation;
  };

  bool free_threaded = false;

  // Callable without the GIL, also after Py_Finalize.
  int (*is_initialized)();
  int (*is_finalizing)();
  void* (*own_thread_state)();
  void* (*current_thread_state)();
  unsigned long (*thread_identifier)();

  // Callable without the GIL while the interpreter runs.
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

// Null until look_for_python() has found one, and again once its library is closed.
extern constinit std::atomic<const PythonApi*> python_api;

// Walks the loaded modules unless Python has been found already. Throws std::bad_alloc.
const PythonApi* look_for_python();

}  // namespace cuguard::gate
