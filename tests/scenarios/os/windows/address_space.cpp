#include <windows.h>

#include <filesystem>

#include "policy/utf8_path.hpp"
#include "tests/scenarios/os/os.hpp"

namespace scenarios::os {
namespace {

std::filesystem::path file_of(HMODULE module) {
  std::wstring name(UNICODE_STRING_MAX_CHARS, L'\0');
  name.resize(GetModuleFileNameW(module, name.data(), static_cast<DWORD>(name.size())));
  return name;
}

}  // namespace

std::string executable_path() { return file_of(nullptr).string(); }

void* open_library(const std::string& path) {
  return LoadLibraryW(cuguard::utf8_path(path).c_str());
}

void* open_driver() { return open_library("nvcuda.dll"); }

void close_library(void* library) { FreeLibrary(static_cast<HMODULE>(library)); }

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

std::string module_of(const void* address) {
  HMODULE module = nullptr;
  GetModuleHandleExW(
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
      static_cast<const wchar_t*>(address), &module);
  return module != nullptr ? file_of(module).filename().string() : "";
}

void* map_pages(std::size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void* pages, std::size_t) { VirtualFree(pages, 0, MEM_RELEASE); }

bool is_readable(const void* address) {
  MEMORY_BASIC_INFORMATION region{};
  return VirtualQuery(address, &region, sizeof region) != 0 && region.State == MEM_COMMIT &&
         (region.Protect & (PAGE_NOACCESS | PAGE_GUARD)) == 0;
}

}  // namespace scenarios::os
