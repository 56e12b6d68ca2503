#pragma once

#include <optional>
#include <string_view>

#include "cuda_abi.hpp"

namespace fake {

const char* error_name(CUresult code);
// The name is in capitals, with or without CUDA_ERROR_.
std::optional<CUresult> error_named(std::string_view name);

}  // namespace fake
