#include "runtime/python/host_code.hpp"

#include <algorithm>
#include <array>

#include "runtime/base/os/imports.hpp"
#include "runtime/base/os/pages.hpp"

namespace cuguard::python {
namespace {

// An ffi_closure is 24 or 32 bytes of code, a pointer to an ffi_cif, and a pointer to the handler.
// An ffi_cif begins with two 32-bit numbers: the ABI, and how many arguments there are.
bool is_extension_closure(std::uintptr_t closure) {
  return closure != 0 && std::ranges::any_of(std::array{24, 32}, [&](int code_size) {
           const auto module =
               os::module_of(reinterpret_cast<void*>(os::peek(closure + code_size + 8)));
           if (!module || !is_extension(*module)) return false;
           const std::uint64_t signature = os::peek(os::peek(closure + code_size));
           return signature != 0 && (signature & ~0xff'0000'00ffULL) == 0;
         });
}

}  // namespace

bool is_extension(const os::Module& module) {
  return os::exports_name_starting(module, "PyInit") ||
         os::exports_name_starting(module, "PyModExport");
}

// With libffi's static trampolines the code is in a table of its own, and the closure's address is
// at the same place in the table that follows. A table is 4 KiB on x86-64, 16 KiB on AArch64.
bool is_closure(const void* code) {
  const auto address = reinterpret_cast<std::uintptr_t>(code);
  return is_extension_closure(address) ||
         std::ranges::any_of(std::array{1 << 12, 1 << 14}, [&](int table_size) {
           return is_extension_closure(os::peek(address + table_size));
         });
}

}  // namespace cuguard::python
