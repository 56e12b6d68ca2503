#pragma once

#include "policy/log_record.hpp"
#include "runtime/report/report.hpp"
#include "runtime/stacks/symbols.hpp"

namespace cuguard {

// Looks up the names in a finding's stacks, and leaves out the frames that tell a reader nothing.
FindingRecord describe(const Finding& finding, Severity severity, os::Symbolizer& symbolizer);

}  // namespace cuguard
