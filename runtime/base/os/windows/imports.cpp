#include "runtime/base/os/imports.hpp"

#include "runtime/base/os/windows/module_list.hpp"

namespace cuguard::os {
namespace {

// The name is null for an import by number, and where the linker kept no names.
template <class Visit>
void for_each_import(const Module& module, Visit visit) {
  const Image image{module.base};
  const auto* library = image.table<IMAGE_IMPORT_DESCRIPTOR>(IMAGE_DIRECTORY_ENTRY_IMPORT);
  for (; library != nullptr && library->Name != 0 && library->FirstThunk != 0; ++library) {
    void** slots = image.at<void*>(library->FirstThunk);
    const auto* requests = image.at<std::uint64_t>(library->OriginalFirstThunk);
    for (std::size_t index = 0; slots[index] != nullptr; ++index) {
      const bool named =
          library->OriginalFirstThunk != 0 && !IMAGE_SNAP_BY_ORDINAL64(requests[index]);
      const std::uint64_t name = offsetof(IMAGE_IMPORT_BY_NAME, Name);
      visit(slots[index], named ? image.at<char>(requests[index] + name) : nullptr);
    }
  }
}

bool starts_with(const char* name, std::string_view prefix) {
  return name != nullptr && std::strncmp(name, prefix.data(), prefix.size()) == 0;
}

}  // namespace

bool imports_name_starting(const Module& module, std::string_view prefix) {
  bool found = false;
  for_each_import(module, [&](void*, const char* name) { found |= starts_with(name, prefix); });
  return found;
}

bool exports_name_starting(const Module& module, std::string_view prefix) {
  const Image image{module.base};
  return std::ranges::any_of(image.export_names(),
                             [&](DWORD name) { return starts_with(image.at<char>(name), prefix); });
}

void redirect_imports(const Module& module, std::span<const Redirection> redirections) {
  if (redirections.empty() || module.contains(&__ImageBase)) return;
  const auto range = std::ranges::minmax(redirections, {}, &Redirection::original);
  for_each_import(module, [&](void*& slot, const char* name) {
    // A slot that another tool has redirected is left to it.
    const void* target = __atomic_load_n(&slot, __ATOMIC_ACQUIRE);
    if (target < range.min.original || target > range.max.original) return;
    // The name counts too, since a linker gives functions with the same code one address.
    const auto match = std::ranges::find_if(redirections, [&](const Redirection& candidate) {
      return candidate.original == target &&
             (name == nullptr || std::strcmp(name, candidate.name) == 0);
    });
    if (match != redirections.end()) write_to_image(&slot, match->replacement);
  });
}

}  // namespace cuguard::os
