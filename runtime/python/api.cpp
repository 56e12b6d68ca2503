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

constinit FirstExport interpreter{"Py_IsInitialized"};
constinit FirstExport code_type{"PyCode_Type"};  // the executable may hold the copy in use

bool finish_binding(Api& api) {
  if (!api.is_complete) return false;
  api.layout = find_layout(api.version());
  // A build with Py_TRACE_REFS has longer object headers, so its frames are left unread.
  if (api.optional("_Py_PrintReferenceAddresses").value == nullptr)
    api.code_type = code_type.address;
  // With interpreter guards that cannot be counted, the start of finalization cannot be told.
  const bool has_guards = api.optional("PyInterpreterGuard_Close").value != nullptr;
  return api.layout != nullptr && (!has_guards || api.count_guards != nullptr);
}

}  // namespace

constinit std::atomic<const Api*> bound_api{nullptr};

Binder::Address Binder::required(const char* name, const char* name_before_3_13) {
  Address found = optional(name);
  if (found.value == nullptr && name_before_3_13 != nullptr) found = optional(name_before_3_13);
  is_complete &= found.value != nullptr;
  return found;
}

void notice_module(const os::Module& module) {
  for (FirstExport* first : {&interpreter, &code_type}) {
    void* address = os::find_export(module, first->name);
    if (address != nullptr && !first->module()) first->address = address;
  }
}

bool discover() {
  if (bound_api != nullptr) return false;
  const auto module = interpreter.module();
  if (!module) return false;
  auto api = std::make_unique<Api>(Api{{*module}});
  if (!finish_binding(*api)) return false;
  const Api* none = nullptr;
  if (!bound_api.compare_exchange_strong(none, api.get())) return true;
  os::run_in_forked_child(forget_frame_readers);
  return api.release() != nullptr;
}

}  // namespace cuguard::python
