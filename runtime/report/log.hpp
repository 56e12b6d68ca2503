// Where records go: the log file or standard error, in the chosen format, one write for each.
#pragma once

#include "policy/log_record.hpp"

namespace cuguard {

// Creates the log file, so that a run without findings leaves an empty one and a bad path is named
// straight away.
void open_log();

void write_to_log(const FindingRecord& finding);
void write_to_log(const SummaryRecord& summary);
void write_to_log(const TroubleRecord& trouble);
// Without memory this still reaches a log that open_log() has seen, or else standard error.
void write_stop_to_log(const char* reason);

}  // namespace cuguard
