// Mapping, protecting and probing pages of memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cuguard::os {

std::size_t page_size();

// Zero when there is no room. Sizes are in whole pages.
std::uintptr_t map_pages(std::size_t size);
void unmap_pages(std::uintptr_t begin, std::size_t size);
// Closed pages can be neither read nor written. The range may span neighbouring mappings.
void protect_pages(std::uintptr_t begin, std::size_t size, bool closed);

// Whether the host can read the byte at this address.
bool is_mapped(std::uintptr_t address);

// The word at an address that may not be readable. Zero if it is not, or is misaligned.
// Async-signal-safe.
std::uintptr_t peek(std::uintptr_t address);

}  // namespace cuguard::os
