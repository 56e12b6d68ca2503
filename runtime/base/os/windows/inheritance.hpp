// What a guarded process hands to its children, apart from the environment that it gives them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cuguard::os {

// The NAME=value entries that this process's parent left for it.
const std::vector<std::string>& inherited_entries();

// Null when the parent left none.
const char* inherited_value(std::string_view name);

// The entry through which a child finds the ancestors to tell of its findings.
std::string ancestors_entry();

}  // namespace cuguard::os
