// Reads the kernels' names and the layout of their arguments from PTX text.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace fake {

struct Parameter {
  std::size_t offset;
  std::size_t size;
};

using Signatures = std::map<std::string, std::vector<Parameter>>;

// Empty for an image that is not PTX.
Signatures read_signatures(std::string_view image);

}  // namespace fake
