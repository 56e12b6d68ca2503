#include "runtime/stacks/unwind.hpp"

#include <utility>

#include "runtime/base/os/windows/exceptions.hpp"

namespace cuguard::os {
namespace {

// Goes on while `visit` returns true.
void walk(CONTEXT& registers, const auto& visit) {
  const auto& limits = reinterpret_cast<const NT_TIB&>(own_teb());
  const AddressRange stack{reinterpret_cast<std::uintptr_t>(limits.StackLimit),
                           reinterpret_cast<std::uintptr_t>(limits.StackBase)};
  for (bool innermost = true; registers.Rip != 0; innermost = false) {
    if (!visit(registers.Rip - (innermost ? 0 : 1)) || !stack.contains(registers.Rsp)) return;
    const DWORD64 stack_pointer = registers.Rsp;
    DWORD64 image = 0;
    if (auto* function = RtlLookupFunctionEntry(registers.Rip, &image, nullptr)) {
      void* handler_data = nullptr;
      DWORD64 frame = 0;
      RtlVirtualUnwind(UNW_FLAG_NHANDLER, image, registers.Rip, function, &registers, &handler_data,
                       &frame, nullptr);
    } else if (innermost) {  // only a leaf function may go without a table entry
      registers.Rip = *reinterpret_cast<const DWORD64*>(registers.Rsp);
      registers.Rsp += sizeof(DWORD64);
    }
    if (registers.Rsp <= stack_pointer) return;
  }
}

}  // namespace

[[gnu::noinline]] std::size_t unwind(std::span<std::uintptr_t> frames, AddressRange hidden,
                                     AddressRange boundary, UnwindInputs&, const Frame*) {
  if (frames.empty()) return 0;
  CONTEXT registers;
  RtlCaptureContext(&registers);
  std::size_t count = 0;
  bool is_this_function = true;
  walk(registers, [&](std::uintptr_t address) {
    if (std::exchange(is_this_function, false) || hidden.contains(address)) return true;
    if (boundary.contains(address)) return false;
    frames[count++] = address;
    return count < frames.size();
  });
  return count;
}

std::size_t unwind_interrupted(std::span<std::uintptr_t> frames, const void*) {
  if (faulting_registers == nullptr || frames.empty()) return 0;
  CONTEXT registers = *faulting_registers;
  std::size_t count = 0;
  walk(registers, [&](std::uintptr_t address) {
    frames[count++] = address;
    return count < frames.size();
  });
  return count;
}

[[gnu::noinline]] void for_each_live_frame(absl::FunctionRef<void(const LiveFrame&)> visit) {
  CONTEXT registers;
  RtlCaptureContext(&registers);
  walk(registers, [&](std::uintptr_t address) {
    DWORD64 image = 0;
    const auto* function = RtlLookupFunctionEntry(address, &image, nullptr);
    visit({function != nullptr ? image + function->BeginAddress : 0, address, registers.Rsp});
    return true;
  });
}

bool in_signal_handler() { return faulting_registers != nullptr; }

}  // namespace cuguard::os
