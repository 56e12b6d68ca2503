// The captures and every record, locked together for as long as this object lives. Whoever needs
// both takes the captures' lock first.
#pragma once

#include "runtime/capture/captures.hpp"
#include "runtime/locked.hpp"
#include "runtime/registry/registry.hpp"

namespace cuguard {

struct Tracker {
  Locked<Captures> captures;
  Registry registry;
};

}  // namespace cuguard
