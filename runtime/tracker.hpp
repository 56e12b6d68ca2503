// The captures and every record, locked together for as long as this object lives. Whoever needs
// both takes the captures' lock first.
#pragma once

#include "runtime/base/locked.hpp"
#include "runtime/capture/captures.hpp"
#include "runtime/registry/registry.hpp"

namespace cuguard {

struct Tracker {
  Locked<Captures> captures;
  Registry registry;
};

}  // namespace cuguard
