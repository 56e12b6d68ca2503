// CPython's tables from bytecode offsets to lines. They are decoded here because its own decoder
// expects an attached thread in some versions.
#include "runtime/python/layout.hpp"

namespace cuguard::python {
namespace {

using Table = std::span<const std::uint8_t>;

// Pairs of (bytes, lines). In 3.9 the bytes come before the change of line, in 3.10 after it.
int lines_in_pairs(Table table, std::int64_t byte_offset, bool bytes_come_first) {
  constexpr int no_line = -128;
  int lines = 0;
  for (std::size_t i = 0; i + 1 < table.size() && byte_offset >= 0; i += 2) {
    const int change = table[i + 1] < 0x80 ? table[i + 1] : table[i + 1] - 0x100;
    byte_offset -= table[i];
    if (bytes_come_first ? byte_offset >= 0 : change != no_line) lines += change;
  }
  return lines;
}

int signed_varint(Table bytes) {
  std::uint32_t value = 0;
  for (std::size_t i = 0; i < bytes.size() && i < 6; ++i) {
    value |= (bytes[i] & 0x3fU) << (6 * i);
    if ((bytes[i] & 0x40) == 0) break;
  }
  const auto magnitude = static_cast<int>(value >> 1);
  return (value & 1) != 0 ? -magnitude : magnitude;
}

// From 3.11. Only an entry's first byte has its top bit set; the rest is 4 bits of form, and 3 of
// length in two-byte units.
int lines_in_locations(Table table, std::int64_t byte_offset) {
  int lines = 0;
  for (std::size_t i = 0; i < table.size() && byte_offset >= 0; ++i) {
    if (table[i] < 0x80) continue;
    const int form = table[i] >> 3 & 0xf;
    if (form >= 10 && form <= 12) lines += form - 10;
    if (form == 13 || form == 14) lines += signed_varint(table.subspan(i + 1));
    byte_offset -= 2 * ((table[i] & 7) + 1);
  }
  return lines;
}

}  // namespace

int line_at(int minor, Table table, int first_line, std::int64_t byte_offset) {
  return first_line + (minor >= 11 ? lines_in_locations(table, byte_offset)
                                   : lines_in_pairs(table, byte_offset, minor == 9));
}

}  // namespace cuguard::python
