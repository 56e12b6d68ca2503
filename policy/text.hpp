// Text as people type it, and as it may be shown to them.
#pragma once

#include <string>
#include <string_view>

namespace cuguard {

// Without the white space, no-break spaces and byte-order marks at either end.
std::string_view trim(std::string_view text);

// Trimmed, and without a pair of quotes that cmd.exe or an environment file left in place.
std::string_view unquote(std::string_view text);

// Lower case, with '-' for '_': the form in which names are compared.
std::string fold_name(std::string_view text);

// Safe on one line of a terminal: control characters and invalid UTF-8 become \xNN.
std::string printable(std::string_view text);

// A user's text inside a message: in quotes, printable, and cut short if it is very long.
std::string quoted_input(std::string_view text);

// The last component of a path, with either kind of slash.
std::string_view base_name(std::string_view path);

}  // namespace cuguard
