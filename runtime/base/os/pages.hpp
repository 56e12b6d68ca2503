// Anonymous memory whose pages can be closed to the processor.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cuguard::os {

std::size_t page_size();

// Zero when there is no room. Sizes are in whole pages.
std::uintptr_t map_pages(std::size_t size);
void unmap_pages(std::uintptr_t begin, std::size_t size);
// The range may span neighbouring mappings.
void protect_pages(std::uintptr_t begin, std::size_t size, bool closed);

}  // namespace cuguard::os
