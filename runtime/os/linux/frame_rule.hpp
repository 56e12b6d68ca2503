// How to get from a function's frame to its caller's, boiled down from DWARF call-frame
// information.
#pragma once

#include <cstdint>

namespace cuguard::os {

// The CFA is the caller's stack pointer. Offsets are in words.
struct FrameRule {
  enum class Kind : std::uint16_t {
    from_stack_pointer = 1,
    from_frame_pointer,
    outermost,
    unusual,  // a signal frame, a realigned stack, a huge frame: more than this can express
  };

  std::uint16_t cfa_above_base = 0;
  std::uint16_t return_address_below_cfa = 0;
  std::uint16_t frame_pointer_below_cfa = 0;  // 0: the function leaves that register alone
  Kind kind = Kind::unusual;
};

// The rule in force during the call instruction that holds `address`.
FrameRule read_frame_rule(std::uintptr_t address);

}  // namespace cuguard::os
