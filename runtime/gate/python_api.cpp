#include "runtime/gate/python_api.hpp"

#include <cstring>
#include <memory>

#include "runtime/os/modules.hpp"

namespace cuguard::gate {
namespace {

bool bind_all(const os::Module& python, PythonApi& api) {
  const auto bind = [&]<class Pointer>(Pointer& pointer, const char* name) {
    pointer = reinterpret_cast<Pointer>(os::find_export(python, name));
    return pointer != nullptr;
  };
  const char* (*version)() = nullptr;
  if (!bind(version, "Py_GetVersion")) return false;
  api.free_threaded = std::strstr(version(), "free-threading") != nullptr;
  // The first two were renamed in 3.13.
  return (bind(api.is_finalizing, "Py_IsFinalizing") ||
          bind(api.is_finalizing, "_Py_IsFinalizing")) &&
         (bind(api.current_thread_state, "PyThreadState_GetUnchecked") ||
          bind(api.current_thread_state, "_PyThreadState_UncheckedGet")) &&
         bind(api.is_initialized, "Py_IsInitialized") &&
         bind(api.own_thread_state, "PyGILState_GetThisThreadState") &&
         bind(api.thread_identifier, "PyThread_get_thread_ident") &&
         bind(api.is_true, "PyObject_IsTrue") && bind(api.add_pending_call, "Py_AddPendingCall") &&
         bind(api.ensure_gil, "PyGILState_Ensure") &&
         bind(api.new_thread_state, "PyThreadState_New") &&
         bind(api.acquire_thread, "PyEval_AcquireThread") &&
         bind(api.restore_thread, "PyEval_RestoreThread") &&
         bind(api.release_gil, "PyGILState_Release") &&
         bind(api.save_thread, "PyEval_SaveThread") &&
         bind(api.current_interpreter, "PyInterpreterState_Get") &&
         bind(api.main_interpreter, "PyInterpreterState_Main") &&
         bind(api.current_frame, "PyEval_GetFrame") && bind(api.at_exit, "Py_AtExit") &&
         bind(api.import_at_level, "PyImport_ImportModuleLevel") &&
         bind(api.new_capsule, "PyCapsule_New") &&
         bind(api.set_capsule_destructor, "PyCapsule_SetDestructor") &&
         bind(api.new_function, "PyCFunction_NewEx") &&
         bind(api.call_method, "PyObject_CallMethod") && bind(api.build_value, "Py_BuildValue") &&
         bind(api.release, "Py_DecRef") && bind(api.error_matches, "PyErr_ExceptionMatches") &&
         bind(api.clear_error, "PyErr_Clear") && bind(api.import_error, "PyExc_ImportError");
}

}  // namespace

constinit std::atomic<const PythonApi*> python_api{nullptr};

const PythonApi* look_for_python() {
  const PythonApi* known = python_api;
  if (known != nullptr) return known;
  const void* landmark = os::find_export("Py_IsInitialized");
  if (landmark == nullptr) return nullptr;
  const auto module = os::module_of(landmark);
  auto api = std::make_unique<PythonApi>();
  if (!module || !bind_all(*module, *api)) return nullptr;
  return python_api.compare_exchange_strong(known, api.get()) ? api.release() : known;
}

}  // namespace cuguard::gate
