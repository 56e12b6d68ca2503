// Compares a run with what its scenario expects. Each problem is one line; none is a pass.
#pragma once

#include <string>
#include <vector>

#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/os/os.hpp"

namespace scenarios {

// With this status a process that was expected to hang says that it did.
inline constexpr int hung_status = 124;

struct Run {
  os::Exit exit;
  std::string output;
  std::string log;
};

using Problems = std::vector<std::string>;

// A mistake that needs a reused address met a real driver that did not reuse it this time.
bool escaped_by_luck(const Expectation& expected, const Run& run, const Machine& machine);
Problems judge_bare(const Expectation& expected, const Run& run, const Machine& machine);
Problems judge_guarded(const Expectation& expected, const Run& run);
// The log's findings and messages, shortened for a person.
std::string digest(const std::string& log);

}  // namespace scenarios
