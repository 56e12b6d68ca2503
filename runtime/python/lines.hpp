// CPython's tables from bytecode offsets to lines. They are decoded here because its own decoder
// expects an attached thread in some versions.
#pragma once

#include <cstdint>
#include <span>

namespace cuguard::python {

// For Python 3.`minor`. An instruction with no line of its own gets the last line before it.
int line_at(int minor, std::span<const std::uint8_t> table, int first_line,
            std::int64_t byte_offset);

}  // namespace cuguard::python
