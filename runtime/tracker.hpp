// The registry and the captures, under the one lock that keeps them consistent. The lock is never
// held across a driver call, a report or the host's code.
#pragma once

#include "runtime/capture/captures.hpp"
#include "runtime/locked.hpp"
#include "runtime/registry/registry.hpp"

namespace cuguard {

struct Tracker {
  Registry registry;
  Captures captures;
};

}  // namespace cuguard
