// What the scenarios and their runner need of the operating system.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

namespace scenarios::os {

using Environment = std::map<std::string, std::string>;

struct Command {
  std::vector<std::string> words;
  std::vector<std::string> emulator;  // goes in front of the words, when the system cannot run them
  Environment environment;            // the whole of it
  std::string guard_library;          // empty for a bare run
  std::string output_file;            // takes both standard output and standard error
  std::chrono::seconds timeout;
};

struct Exit {
  enum Kind { returned, faulted, aborted, killed, timed_out } kind;
  int status = 0;
};

// Runs the command to its end, with no core dump. On Linux freed memory is overwritten, so that a
// use after free shows, unless the command sets GLIBC_TUNABLES. Callable from several threads.
// Throws when it cannot start.
Exit run(const Command& command);

// Like all text here, these are in UTF-8.
std::vector<std::string> arguments(int argc, char** argv);
Environment environment();
std::string executable_path();
unsigned thread_id();
// Whether malloc gives out next the block that was freed last.
bool heap_reissues_in_order();

void* open_library(const std::string& path);
void* open_driver();
void close_library(void* library);
void* find_symbol(void* library, const char* name);
// The name, without its folder, of the file that holds the address.
std::string module_of(const void* address);

// Zeroed pages, straight from the system.
void* map_pages(std::size_t bytes);
void unmap_pages(void* pages, std::size_t bytes);
// Whether the CPU may read there, found out without a fault.
bool is_readable(const void* address);

}  // namespace scenarios::os
