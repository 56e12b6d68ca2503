// Where each function that the host hands to the driver comes from. Records are never freed: the
// driver may hold a function for as long as it likes, and readers take no lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "policy/teardown.hpp"
#include "runtime/base/os/modules.hpp"
#include "runtime/stacks/call_site.hpp"

namespace cuguard::gate {

enum class Mapping {
  present,
  leaving,  // its destructors have run, and it may be unmapped at any moment
  gone,
};

// One loading of one module, or all code of one kind outside modules. A library loaded again, or an
// extension under a second interpreter, is a new origin.
struct Origin {
  CodeKind kind = CodeKind::native;
  std::uint32_t interpreter_life = 0;
  os::Module module;  // all zero outside modules; its path is `path`
  std::string path;
  std::atomic<Mapping> mapping{Mapping::present};
  std::atomic<bool> has_closer{false};
  CallSite closed;  // written once, before `mapping` first changes
};

struct Callee {
  const void* function = nullptr;
  Origin* origin = nullptr;
  CallSite definition;  // taken at once: it cannot be after an unload. Empty outside modules
  CallSite first_seen;
  std::array<std::atomic<void*>, 2> trampoline{};  // as a host function, and as a stream callback
};

// Takes no lock for a function seen lately. Null when memory has run out.
Callee* callee_for(const void* function);

// Whether the driver has been handed any function.
bool has_callees();

// For any address in a module. Null when memory has run out.
Origin* origin_for(const void* address);

// The origins that are modules and not yet gone. Throws std::bad_alloc.
std::vector<Origin*> mapped_origins();

}  // namespace cuguard::gate
