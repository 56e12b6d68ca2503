#include "ptx.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "ranges.hpp"

namespace fake {
namespace {

bool is_part_of_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) || letter == '_' || letter == '$' ||
         letter == '%';
}

// Removes the next word, directive or sign from the text. Empty at the end.
std::string_view next_token(std::string_view& text) {
  const auto skip_to = [&](std::size_t at) { text.remove_prefix(std::min(at, text.size())); };
  for (skip_to(text.find_first_not_of(" \t\r\n")); text.starts_with("//") || text.starts_with("/*");
       skip_to(text.find_first_not_of(" \t\r\n"))) {
    const std::string_view end = text[1] == '/' ? "\n" : "*/";
    skip_to(text.find(end, 2));
    skip_to(end.size());
  }
  std::size_t size = text.empty() ? 0 : 1;
  if (size > 0 && (text[0] == '.' || is_part_of_word(text[0]))) {
    while (size < text.size() && is_part_of_word(text[size])) ++size;
  }
  const std::string_view token = text.substr(0, size);
  text.remove_prefix(size);
  return token;
}

std::size_t leading_number(std::string_view text) {
  std::size_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// Reads what follows "(", such as: .param .u64 .ptr .align 1 p, .param .align 8 .b8 s[24])
std::vector<Parameter> read_parameters(std::string_view& text) {
  std::vector<Parameter> parameters;
  std::size_t end = 0, alignment = 0, element = 0, count = 1;
  for (std::string_view token; token != ")" && !text.empty();) {
    token = next_token(text);
    if (token == "[") {
      count = leading_number(next_token(text));
    } else if (token == ".align" && element == 0) {  // After the type, it is the pointee's.
      alignment = leading_number(next_token(text));
    } else if (token.starts_with('.') && token.size() > 2 && element == 0) {
      element = leading_number(token.substr(2)) / 8;
    } else if ((token == "," || token == ")") && element > 0) {
      parameters.push_back({round_up(end, std::max(alignment, element)), element * count});
      end = parameters.back().offset + parameters.back().size;
      alignment = element = 0;
      count = 1;
    }
  }
  return parameters;
}

}  // namespace

Signatures read_signatures(std::string_view image) {
  Signatures signatures;
  if (next_token(image) != ".version") return signatures;
  while (!image.empty()) {
    if (next_token(image) != ".entry") continue;
    auto& parameters = signatures[std::string(next_token(image))];
    if (next_token(image) == "(") parameters = read_parameters(image);
  }
  return signatures;
}

}  // namespace fake
