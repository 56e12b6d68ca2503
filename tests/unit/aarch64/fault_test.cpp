// qemu 7 gives a handler no fault syndrome, so these signal frames are laid out by hand.
#include <ucontext.h>

#include <csignal>
#include <cstring>

#include "runtime/base/os/faults.hpp"
#include "tests/unit/catch.hpp"

namespace cuguard::os {
namespace {

Fault last_fault;

std::optional<bool> is_write(std::optional<std::uint64_t> syndrome) {
  handle_faults([](const Fault& fault) { return last_fault = fault, FaultVerdict::resume; });
  static struct sigaction ours{};
  if (ours.sa_sigaction == nullptr) sigaction(SIGSEGV, nullptr, &ours);

  ucontext_t context{};
  const _aarch64_ctx first{FPSIMD_MAGIC, sizeof(fpsimd_context)};
  std::memcpy(context.uc_mcontext.__reserved, &first, sizeof first);
  if (syndrome) {
    const esr_context second{{ESR_MAGIC, sizeof second}, *syndrome};
    std::memcpy(context.uc_mcontext.__reserved + first.size, &second, sizeof second);
  }
  siginfo_t info{};
  info.si_code = SEGV_ACCERR;
  ours.sa_sigaction(SIGSEGV, &info, &context);
  return last_fault.is_write;
}

}  // namespace

TEST_CASE("the fault syndrome tells a write from a read") {
  CHECK(is_write(0x9200004f) == true);
  CHECK(is_write(0x9200000f) == false);
  CHECK(is_write(0x9200014f) == false);           // cache maintenance
  CHECK_FALSE(is_write(0x8200000f).has_value());  // an instruction fetch
  CHECK_FALSE(is_write(std::nullopt).has_value());
}

}  // namespace cuguard::os
