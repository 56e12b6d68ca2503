// Reading a mapped 64-bit PE image.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include "runtime/base/os/windows/system.hpp"

namespace cuguard::os {

inline constexpr const char* driver_file_name = "nvcuda.dll";

struct Image {
  std::uintptr_t base;

  template <class Type>
  Type* at(std::uint64_t offset) const {
    return reinterpret_cast<Type*>(base + offset);
  }

  const IMAGE_NT_HEADERS64& headers() const {
    return *at<IMAGE_NT_HEADERS64>(at<IMAGE_DOS_HEADER>(0)->e_lfanew);
  }

  // Empty if the image lacks it. A .NET assembly may have 32-bit headers in a 64-bit process.
  IMAGE_DATA_DIRECTORY directory(DWORD index) const {
    const auto& optional = headers().OptionalHeader;
    const bool present =
        optional.Magic == IMAGE_NT_OPTIONAL_HDR64_MAGIC && index < optional.NumberOfRvaAndSizes;
    return present ? optional.DataDirectory[index] : IMAGE_DATA_DIRECTORY{};
  }

  template <class Table>
  Table* table(DWORD index) const {
    const DWORD offset = directory(index).VirtualAddress;
    return offset != 0 ? at<Table>(offset) : nullptr;
  }

  // The offsets of the names, which are sorted.
  std::span<const DWORD> export_names() const {
    const auto* exports = table<IMAGE_EXPORT_DIRECTORY>(IMAGE_DIRECTORY_ENTRY_EXPORT);
    if (exports == nullptr) return {};
    return {at<DWORD>(exports->AddressOfNames), exports->NumberOfNames};
  }

  // Where the loader reads an export's offset. Null if it is missing, or is another module's.
  DWORD* export_slot(const char* name) const {
    const auto names = export_names();
    const auto found = std::ranges::partition_point(
        names, [&](DWORD offset) { return std::strcmp(at<char>(offset), name) < 0; });
    if (found == names.end() || std::strcmp(at<char>(*found), name) != 0) return nullptr;
    const IMAGE_DATA_DIRECTORY range = directory(IMAGE_DIRECTORY_ENTRY_EXPORT);
    const auto& exports = *at<IMAGE_EXPORT_DIRECTORY>(range.VirtualAddress);
    const WORD index = at<WORD>(exports.AddressOfNameOrdinals)[found - names.begin()];
    DWORD* slot = at<DWORD>(exports.AddressOfFunctions) + index;
    return *slot - range.VirtualAddress < range.Size ? nullptr : slot;
  }

  void* exported(const char* name) const {
    const DWORD* slot = export_slot(name);
    return slot != nullptr ? at<void>(*slot) : nullptr;
  }
};

// Writable memory that an image's 32-bit offsets can reach, or null.
inline void* allocate_above(HANDLE process, std::uintptr_t image, std::size_t size) {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  const std::uintptr_t grain = system.dwAllocationGranularity;
  MEMORY_BASIC_INFORMATION region;
  for (std::uintptr_t next = image; next + size - image < INT32_MAX;) {
    auto* place = reinterpret_cast<void*>(next);
    if (VirtualQueryEx(process, place, &region, sizeof region) == 0) break;
    if (region.State == MEM_FREE) {
      if (VirtualAllocEx(process, place, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) != nullptr)
        return place;
      region.RegionSize = grain;
    }
    next = (next + region.RegionSize + grain - 1) / grain * grain;
  }
  return nullptr;
}

}  // namespace cuguard::os
