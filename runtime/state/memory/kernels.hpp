// What is known of each kernel that has been captured or followed: its name and its arguments.
#pragma once

#include <cstring>
#include <span>
#include <vector>

#include "runtime/state/memory/resource.hpp"

namespace cuguard {

// An aligned 8 bytes of a kernel's arguments. The driver gives sizes but no types, so any may be a
// pointer.
struct ArgumentWord {
  std::uint16_t argument;  // counted from 0
  std::uint16_t offset_in_argument;
  std::uint16_t offset_in_buffer;
  bool is_whole_argument;
  // Under Locked<Memory>. A struct's padding and unused members hold whatever was there before, and
  // give themselves away by pointing, sooner or later, at memory that is not in use.
  bool holds_rubbish = false;
};

struct Kernel {
  std::string mangled_name;
  std::vector<ArgumentWord> words;  // none before CUDA 12.4
  ResourcePtr code = make_resource(Resource::Type::code);

  std::string name() const;
};

// Takes locks, and the first time calls the driver.
std::shared_ptr<Kernel> kernel_of(CUfunction function);

// A kernel and its arguments, as a launch or a node gives them.
struct KernelCall {
  CUfunction function = nullptr;
  void** arguments = nullptr;
  void** extra = nullptr;

  // With a null function if the call launches no single kernel.
  static KernelCall of(const Call& call);

  // Gives `visit(word, value)` each word that is not known to hold rubbish.
  void for_each_word(Kernel& kernel, auto visit) const {
    const std::span<const char> buffer = packed_arguments();
    for (ArgumentWord& word : kernel.words) {
      std::uintptr_t value = 0;
      if (word.holds_rubbish) continue;
      if (arguments != nullptr) {
        const auto* argument = static_cast<const char*>(arguments[word.argument]);
        std::memcpy(&value, argument + word.offset_in_argument, sizeof value);
      } else if (word.offset_in_buffer + sizeof value <= buffer.size()) {
        std::memcpy(&value, &buffer[word.offset_in_buffer], sizeof value);
      }
      visit(word, value);
    }
  }

 private:
  std::span<const char> packed_arguments() const;
};

}  // namespace cuguard
