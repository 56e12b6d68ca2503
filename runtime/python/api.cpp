#include "runtime/python/api.hpp"

#include <algorithm>
#include <charconv>
#include <memory>
#include <string_view>

#include "runtime/base/os/modules.hpp"
#include "runtime/base/os/process.hpp"
#include "runtime/python/frames.hpp"

namespace cuguard::python {
namespace {

const Layout* find_layout(std::string_view version) {
  if (!version.starts_with("3.") || sizeof(void*) != 8) return nullptr;
  // An alpha or beta may not have its version's final layout.
  const std::string_view number = version.substr(0, version.find(' '));
  if (number.find_first_of("ab") != number.npos) return nullptr;
  int minor = 0;
  std::from_chars(number.data() + 2, number.data() + number.size(), minor);
  const bool free_threaded = version.find("free-threading") != version.npos;
  const auto found = std::ranges::find_if(layouts, [&](const Layout& layout) {
    return layout.minor <= minor && minor <= layout.last_minor &&
           layout.free_threaded == free_threaded;
  });
  return found == layouts.end() ? nullptr : &*found;
}

// The first export of a name in load order. It is noted as modules arrive, since a search during a
// CUDA call would need the loader's lock.
struct FirstExport {
  const char* name;
  std::atomic<void*> address{nullptr};

  // Nothing once that module has been unloaded.
  std::optional<os::Module> module() const {
    const auto found = os::module_of(address);
    return found && os::find_export(*found, name) == address ? found : std::nullopt;
  }
};

constinit FirstExport landmark{"Py_IsInitialized"};
constinit FirstExport code_type{"PyCode_Type"};  // the executable may hold the copy in use

bool bind_all(const os::Module& python, Api& api) {
  const auto bind = [&]<class Pointer>(Pointer& pointer, const char* name) {
    pointer = reinterpret_cast<Pointer>(os::find_export(python, name));
    return pointer != nullptr;
  };
  const char* (*version)() = nullptr;
  if (!bind(version, "Py_GetVersion")) return false;
  api.layout = find_layout(version());
  api.code = {python.begin, python.end};
  // A build with Py_TRACE_REFS has longer object headers, so its frames are left unread.
  if (os::find_export(python, "_Py_PrintReferenceAddresses") == nullptr) {
    api.code_type = code_type.address;
  }
  if (!bind(api.count_guards, "_PyInterpreterState_GuardCountdown") &&
      os::find_export(python, "PyInterpreterGuard_Close") != nullptr) {
    return false;
  }
  // The first two were renamed in 3.13.
  return (bind(api.is_finalizing, "Py_IsFinalizing") ||
          bind(api.is_finalizing, "_Py_IsFinalizing")) &&
         (bind(api.current_thread_state, "PyThreadState_GetUnchecked") ||
          bind(api.current_thread_state, "_PyThreadState_UncheckedGet")) &&
         bind(api.is_initialized, "Py_IsInitialized") &&
         bind(api.own_thread_state, "PyGILState_GetThisThreadState") &&
         bind(api.thread_identifier, "PyThread_get_thread_ident") &&
         bind(api.string_length, "PyUnicode_GetLength") &&
         bind(api.string_character, "PyUnicode_ReadChar") && bind(api.is_true, "PyObject_IsTrue") &&
         bind(api.add_pending_call, "Py_AddPendingCall") &&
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

constinit std::atomic<const Api*> bound_api{nullptr};

void notice_module(const os::Module& module) {
  for (FirstExport* first : {&landmark, &code_type}) {
    void* address = os::find_export(module, first->name);
    if (address != nullptr && !first->module()) first->address = address;
  }
}

bool discover() {
  if (bound_api != nullptr) return false;
  const auto module = landmark.module();
  if (!module) return false;
  auto api = std::make_unique<Api>();
  if (!bind_all(*module, *api) || api->layout == nullptr) return false;
  const Api* none = nullptr;
  if (!bound_api.compare_exchange_strong(none, api.get())) return true;
  os::run_in_forked_child(forget_frame_readers);
  return api.release() != nullptr;
}

}  // namespace cuguard::python
