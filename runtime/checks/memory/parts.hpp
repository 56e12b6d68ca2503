#pragma once

#include "runtime/report/refusal.hpp"
#include "runtime/state/memory/memory.hpp"

namespace cuguard::memory {

void validate_graphs(const Steps& steps);
void validate_freed_memory(const Steps& steps);
void validate_queued_work(const Steps& steps);
void validate_frees(const Steps& steps);
void keep_freed_memory_back(const Steps& steps);

// "was freed", "was freed with its context"
std::string fate_of(const Resource& resource);

}  // namespace cuguard::memory
