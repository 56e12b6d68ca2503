// The JSON that the command writes. It is together so that the library's header is compiled once.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "interpose/launcher/diagnosis.hpp"
#include "interpose/launcher/merged_logs.hpp"

namespace cuguard::launcher {

// SARIF 2.1.0. Files under the working directory are given relative to it, as code scanning needs.
void write_sarif(std::ostream& out, const std::vector<MergedFinding>& findings, bool is_complete);

std::string to_json(const Diagnosis& diagnosis);

}  // namespace cuguard::launcher
