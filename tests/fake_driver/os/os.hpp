// All that the fake driver needs from the operating system.
#pragma once

#include <cstddef>

namespace fake::os {

// Null when there is no room.
void* map_pages(std::size_t size);
void unmap_pages(void* pages, std::size_t size);
void set_host_access(void* pages, std::size_t size, bool open);

// These reach the process's memory whatever its protection, as a GPU does. False if it is unmapped.
bool read_memory(void* buffer, const void* from, std::size_t size);
bool write_memory(void* to, const void* buffer, std::size_t size);

void call_in_forked_child(void (*function)());

}  // namespace fake::os
