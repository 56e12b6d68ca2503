// How a call that names a dead handle is worded, for any check that finds one.
#pragma once

#include "runtime/report/refusal.hpp"
#include "runtime/state/registry/record.hpp"

namespace cuguard {

inline constexpr char with_context[] = "with its context";
// The driver has an error of its own for streams that died this way.
inline constexpr char with_green_context[] = "with its green context";

// A use-after-destroy or, from a call that destroys, a double-destroy. Needs the record's lock.
[[gnu::cold, gnu::noinline]] Refusal refusal_of_dead(const Call& call, const Record& record);

}  // namespace cuguard
