#include "runtime/state/kernel_names.hpp"

#include <map>

#include "runtime/driver/own_calls.hpp"
#include "runtime/stacks/symbols.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard {
namespace {

constexpr std::size_t kernel_name_budget = 16 << 20;
constexpr KernelName nameless = 1;

struct KernelNames {
  std::map<std::string, KernelName, std::less<>> ids;
  std::vector<const std::string*> texts{nullptr, nullptr};
  std::size_t bytes = 0;

  KernelName intern(std::string_view text) {
    if (const auto found = ids.find(text); found != ids.end()) return found->second;
    if (bytes > kernel_name_budget) return nameless;
    bytes += text.size() + 128;
    texts.push_back(&ids.emplace(text, texts.size()).first->first);
    return texts.size() - 1;
  }
};

const char* ask_for_name(CUfunction kernel, bool as_library_kernel) {
  const char* name = nullptr;
  const CUresult result = as_library_kernel
                              ? DRIVER(cuKernelGetName)(&name, reinterpret_cast<CUkernel>(kernel))
                              : DRIVER(cuFuncGetName)(&name, kernel);
  return result == CUDA_SUCCESS ? name : nullptr;
}

// Another thread may be given a freed handle before the call returns, so the count grows twice.
CUresult forget_kernel_handles(Call& call) {
  ++detail::code_unloads;
  const CUresult result = call.proceed();
  ++detail::code_unloads;
  return result;
}

}  // namespace

bool is_library_kernel(CUfunction kernel) {
  const Registry registry(Kind::function, kernel);
  const Record* record = registry.find_live(Kind::function, kernel);
  return record == nullptr || (record->context == nullptr && record->owner != nullptr &&
                               record->owner->kind == Kind::library);
}

KernelName learn_name_of(CUfunction kernel, bool has_accepted) try {
  if (kernel == nullptr || thread_holds_lock() || slow_path::is_on(slow_path::tracking_stopped))
    return 0;
  const os::KeepLastError keep;
  const std::uint64_t key = detail::key_of_kernel(kernel);
  const bool is_live =
      Registry(Kind::function, kernel).find_live(Kind::function, kernel) != nullptr;
  if (!is_live && !has_accepted) return 0;
  const bool is_library = is_library_kernel(kernel);
  const char* text = ask_for_name(kernel, is_library);
  if (text == nullptr && !is_live) text = ask_for_name(kernel, !is_library);
  if (text == nullptr && !has_accepted) return 0;
  const KernelName name = text != nullptr ? Locked<KernelNames>()->intern(text) : nameless;
  detail::kernel_names.insert(key, name);
  return name;
} catch (const std::bad_alloc&) {
  return 0;
}

std::string mangled(KernelName name) {
  const Locked<KernelNames> names;
  return name > nameless && name < names->texts.size() ? *names->texts[name] : "";
}

std::string short_name_of(KernelName name) {
  const std::string whole = mangled(name);
  return whole.empty() ? "a kernel" : os::short_name(whole.c_str());
}

void track_kernel_names(const Steps& steps) {
  steps.around<forget_kernel_handles>(with_effect<Effect::blocking_destroy>);
  context_ended.subscribe([](Call&, const ContextEnd&) { ++detail::code_unloads; });
}

}  // namespace cuguard
