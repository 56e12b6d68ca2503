// The CPython in this process: the functions that cuguard calls, and the layout of its structures.
#pragma once

#include <atomic>
#include <cstddef>

#include "runtime/base/os/modules.hpp"
#include "runtime/python/layout.hpp"

namespace cuguard::python {

// Looks names up in the interpreter's module, and notes whether a required one was missing.
struct Binder {
  struct Address {
    void* value;
    template <class Type>
    operator Type*() const {
      return reinterpret_cast<Type*>(value);
    }
  };

  os::Module module;
  bool is_complete = true;

  Address optional(const char* name) const { return {os::find_export(module, name)}; }
  Address required(const char* name, const char* name_before_3_13 = nullptr);
};

struct Api : Binder {
  using Object = void;
  struct MethodDefinition {
    const char* name;
    Object* (*function)(Object* self, Object* argument);
    int flags;
    const char* documentation;
  };

  const Layout* layout = nullptr;
  os::AddressRange code{module.begin, module.end};
  const void* code_type = nullptr;  // null if frames cannot be read

  // Callable without the GIL, also after Py_Finalize.
  const char* (*version)() = required("Py_GetVersion");
  int (*is_initialized)() = required("Py_IsInitialized");
  int (*is_finalizing)() = required("Py_IsFinalizing", "_Py_IsFinalizing");
  void* (*own_thread_state)() = required("PyGILState_GetThisThreadState");
  void* (*current_thread_state)() = required("PyThreadState_GetUnchecked",
                                             "_PyThreadState_UncheckedGet");
  unsigned long (*thread_identifier)() = required("PyThread_get_thread_ident");

  // Callable without the GIL while the interpreter runs.
  std::ptrdiff_t (*string_length)(const Object*) = required("PyUnicode_GetLength");
  char32_t (*string_character)(const Object*, std::ptrdiff_t) = required("PyUnicode_ReadChar");
  // Null before 3.15.
  std::ptrdiff_t (*count_guards)(void* interpreter) =
      optional("_PyInterpreterState_GuardCountdown");
  int (*add_pending_call)(int (*)(void*), void*) = required("Py_AddPendingCall");
  int (*ensure_gil)() = required("PyGILState_Ensure");
  void* (*new_thread_state)(void*) = required("PyThreadState_New");
  void (*acquire_thread)(void*) = required("PyEval_AcquireThread");
  void (*restore_thread)(void*) = required("PyEval_RestoreThread");

  // These need the GIL.
  void (*release_gil)(int) = required("PyGILState_Release");
  void* (*save_thread)() = required("PyEval_SaveThread");
  void* (*current_interpreter)() = required("PyInterpreterState_Get");
  void* (*main_interpreter)() = required("PyInterpreterState_Main");
  void* (*current_frame)() = required("PyEval_GetFrame");
  int (*at_exit)(void (*)()) = required("Py_AtExit");
  Object* (*import_at_level)(const char*, Object*, Object*, Object*,
                             int) = required("PyImport_ImportModuleLevel");
  Object* (*new_capsule)(void*, const char*, void (*)(Object*)) = required("PyCapsule_New");
  int (*set_capsule_destructor)(Object*, void (*)(Object*)) = required("PyCapsule_SetDestructor");
  Object* (*new_function)(MethodDefinition*, Object* self,
                          Object* module) = required("PyCFunction_NewEx");
  Object* (*call_method)(Object*, const char* name, const char* format,
                         ...) = required("PyObject_CallMethod");
  Object* (*build_value)(const char* format, ...) = required("Py_BuildValue");
  int (*is_true)(Object*) = required("PyObject_IsTrue");
  void (*release)(Object*) = required("Py_DecRef");
  int (*error_matches)(Object*) = required("PyErr_ExceptionMatches");
  void (*clear_error)() = required("PyErr_Clear");
  Object** import_error = required("PyExc_ImportError");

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
