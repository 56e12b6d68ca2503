// Files and standard error. No descriptor outlives a call, because the host may close it and reuse
// its number, and no write raises a signal. Paths are in UTF-8.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <system_error>

#include <absl/functional/function_ref.h>

namespace cuguard::os {

// Empty if it is unknown.
std::string working_directory();
std::string resolve_path(const std::string& directory, const std::string& path);

// Reads until the end, or until more than `limit` bytes have come.
std::error_code read_file(const std::string& path, std::size_t limit, std::string& contents);

// Returns the text to write. It is told whether that goes to a terminal, which can show colour.
using Compose = absl::FunctionRef<std::string_view(bool terminal)>;

// Call it at start-up. If `path` is like /dev/fd/63, from bash's >(command), append_to_file() then
// fails once that descriptor is another file's: the host may close it and reuse the number.
void pin_if_descriptor(std::string_view path);

// Creates the file if need be. A text that does not fit is cut off, and still ends its line.
std::error_code append_to_file(const std::string& path, Compose compose);

// Writes to the standard error that the process started with, as long as it has that open, and
// never into a file that merely inherited the descriptor's number.
void write_to_standard_error(Compose compose);

}  // namespace cuguard::os
