// Where each function that the host hands to the driver comes from. Records are never freed: the
// driver may hold a function for as long as it likes, and readers take no lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "policy/teardown.hpp"
#include "runtime/stacks/call_site.hpp"

namespace cuguard::callbacks {

enum class Mapping {
  present,
  leaving,  // its destructors have run, and it may be unmapped at any moment
  gone,
};

// One loading of one module, or all code of one kind outside modules. A library loaded again, or an
// extension under a second interpreter, is a new source.
struct CodeSource {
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
  CodeSource* source = nullptr;
  CallSite definition;  // taken at once: it cannot be after an unload. Empty outside modules
  CallSite first_seen;
  std::array<std::atomic<void*>, 2> trampoline{};  // as a host function, and as a stream callback

  // A closure or JIT code has no name, so it is known by where it was first handed to the driver.
  const CallSite& place() const { return definition ? definition : first_seen; }
};

// Takes no lock for a function seen lately. Null when memory has run out.
Callee* callee_for(const void* function);

// For any address in a module. Null when memory has run out.
CodeSource* source_for(const void* address);

// The sources that are modules and not yet gone. Throws std::bad_alloc.
std::vector<CodeSource*> mapped_sources();

}  // namespace cuguard::callbacks
