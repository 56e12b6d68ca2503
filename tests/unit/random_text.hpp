#pragma once

#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace cuguard {

// Up to `most` pieces of a grammar, with an arbitrary byte in place of one in eight.
inline std::string random_text(std::mt19937& random, unsigned most,
                               const std::vector<std::string_view>& pieces) {
  std::string text;
  for (auto count = random() % (most + 1); count > 0; --count) {
    if (random() % 8 == 0) {
      text += static_cast<char>(random());
    } else {
      text += pieces[random() % pieces.size()];
    }
  }
  return text;
}

}  // namespace cuguard
