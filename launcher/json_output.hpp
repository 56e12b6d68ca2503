// The JSON that the command writes. It is together so that the library's header is compiled once.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launcher/diagnosis.hpp"
#include "launcher/merged_logs.hpp"

namespace cuguard::launcher {

// SARIF 2.1.0. Files under `source_root` are given relative to it, as code scanning needs.
std::string to_sarif(const std::vector<MergedFinding>& findings,
                     const std::filesystem::path& source_root, bool all_logs_were_read);

std::string to_json(const Diagnosis& diagnosis);

}  // namespace cuguard::launcher
