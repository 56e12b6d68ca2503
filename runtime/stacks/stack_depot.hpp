// The stacks behind StackIds. An address becomes a file and an offset when its stack is first
// stored, while the module is sure to be loaded; names are looked up only for a report.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/locked.hpp"
#include "runtime/python/frames.hpp"
#include "runtime/stacks/call_site.hpp"
#include "runtime/stacks/symbols.hpp"

namespace cuguard {

struct StoredFrame {
  const os::ModuleFile* module = nullptr;  // null for Python, and for code generated at run time
  std::uint64_t position = 0;              // an offset in the module, an address, or a Python line
  bool python = false;
  std::string function;
  std::string file;

  auto operator<=>(const StoredFrame&) const = default;
};

struct StoredStack {
  std::vector<const StoredFrame*> frames;
  std::string test;

  auto operator<=>(const StoredStack&) const = default;
};

struct RawStack {
  std::span<const std::uintptr_t> native;
  std::span<const python::Frame> python;
  const char* test = nullptr;
};

enum class StackUse { history, finding };

// Nothing stored is ever changed or freed.
class StackDepot {
 public:
  // Handles' histories have a smaller memory budget, which leaves room for the stacks of findings.
  bool has_room(StackUse use) const;
  // 0 if there is no room.
  StackId intern(const RawStack& raw, StackUse use);
  // Null for 0. A forked child finds its parent's stacks too, as a rule.
  const StoredStack* find(StackId id);
  std::vector<const StoredFrame*> all_frames();

 private:
  const StoredFrame* intern(StoredFrame frame);
  const os::ModuleFile* file_of(const os::Module& module);

  Mutex mutex_;
  std::atomic<std::size_t> bytes_{0};
  std::set<os::ModuleFile> files_;
  std::map<std::uintptr_t, const os::ModuleFile*> loaded_files_;  // by address, until an unload
  std::uint32_t unload_count_ = 0;
  std::set<StoredFrame> frames_;
  std::map<StoredStack, StackId> ids_;
  std::map<StackId, const StoredStack*> stacks_;
};

}  // namespace cuguard
