// A user object has one count for all its holders, so the driver cannot tell who released what.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "cuda_abi.hpp"

namespace fake {

// The references that a graph or an executable graph holds.
class References {
 public:
  References() = default;
  References(const References&) = delete;
  References& operator=(const References&) = delete;
  ~References() { release_all(); }

  void adopt(CUuserObject object, std::int64_t count);
  void forget() { held_.clear(); }  // without releasing them
  void copy_from(const References& other);
  void release(CUuserObject object, std::int64_t count);
  void release_all();

  // Set by a launch: they are then released by that device's callback thread, and not in the call.
  std::optional<CUdevice> launched_on;

 private:
  std::vector<std::pair<CUuserObject, std::int64_t>> held_;
};

}  // namespace fake
