// What is known of each kernel that has been captured or followed: its name and its arguments.
#pragma once

#include <cstring>
#include <span>
#include <vector>

#include "runtime/state/kernel_names.hpp"
#include "runtime/state/memory/resource.hpp"

namespace cuguard {

// An aligned 8 bytes of a kernel's arguments. The driver gives sizes but no types, so any may be a
// pointer.
struct ArgumentWord {
  std::uint16_t argument;  // counted from 0
  std::uint16_t offset_in_argument;
  std::uint16_t offset_in_buffer;
  bool is_whole_argument;
  bool is_in_small_argument;  // too small to hide an array that is only partly filled
  // Under Locked<Memory>. A struct's padding and unused members hold whatever was there before, and
  // give themselves away by pointing, sooner or later, at memory that is not in use.
  bool holds_rubbish = false;
  std::uint8_t good_launches = 0;  // at which it pointed to memory in use
};

// Never freed. Kernels of one name and layout share it, whatever their module or device.
struct Kernel {
  KernelName name_id = 0;
  std::vector<ArgumentWord> words;  // none before CUDA 12.4

  std::string name() const { return short_name_of(name_id); }
};

struct LoadedKernel {
  Kernel* kernel = nullptr;
  ResourcePtr code;  // null if its end would go unseen
};

// Both may take locks and call the driver. The second seldom does.
LoadedKernel loaded_kernel_of(CUfunction function);
Kernel& kernel_of(CUfunction function);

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
