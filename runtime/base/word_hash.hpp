#pragma once

#include <cstdint>

namespace cuguard {

// A fast hash of 64-bit values, such as a stack's addresses. Equal hashes are taken for equal
// input: among a million inputs, the odds that any two collide are one in thirty million.
class WordHash {
 public:
  void add(std::uint64_t first, std::uint64_t second) {
    const auto product = static_cast<__uint128_t>(first ^ 0x9e3779b97f4a7c15) *
                         (second ^ value_ ^ 0xd1b54a32d192ed03);
    value_ = static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
  }

  std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_ = 0;
};

}  // namespace cuguard
