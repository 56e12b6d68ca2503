// All that the fake driver needs from the operating system.
#pragma once

#include <cstddef>

namespace fake::os {

// Addresses with no memory behind them. Null when there is no room.
void* reserve_pages(std::size_t size);
void release_pages(void* pages, std::size_t size);
// These work on a part of one reservation. False when there is no memory.
bool commit_pages(void* pages, std::size_t size);
void decommit_pages(void* pages, std::size_t size);
void set_host_access(void* pages, std::size_t size, bool open);

// These reach the process's memory whatever its protection, as a GPU does. False if it is unmapped.
bool read_memory(void* buffer, const void* from, std::size_t size);
bool write_memory(void* to, const void* buffer, std::size_t size);

void call_in_forked_child(void (*function)());

}  // namespace fake::os
