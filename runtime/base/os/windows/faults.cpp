#include "runtime/base/os/faults.hpp"

#include <atomic>
#include <utility>

#include "runtime/base/os/process.hpp"
#include "runtime/base/os/windows/exceptions.hpp"

namespace cuguard::os {
namespace {

constinit std::atomic<FaultVerdict (*)(const Fault&)> fault_handler{nullptr};
constinit std::atomic<void*> registration{nullptr};

// FaultVerdict::die passes the exception on, so the exit code and crash dump are the fault's own.
LONG on_exception(EXCEPTION_POINTERS* exception) {
  const EXCEPTION_RECORD& record = *exception->ExceptionRecord;
  // Memory that a driver has taken away from the host raises EXCEPTION_IN_PAGE_ERROR.
  const bool is_fault = record.ExceptionCode == EXCEPTION_ACCESS_VIOLATION ||
                        record.ExceptionCode == EXCEPTION_IN_PAGE_ERROR;
  if (!is_fault || record.NumberParameters < 2) return EXCEPTION_CONTINUE_SEARCH;
  const KeepLastError keep;
  const Fault fault{.address = record.ExceptionInformation[1],
                    .instruction = record.ExceptionAddress,
                    .is_write = record.ExceptionInformation[0] == EXCEPTION_WRITE_FAULT};
  const CONTEXT* outer = std::exchange(faulting_registers, exception->ContextRecord);
  const bool resume = fault_handler.load()(fault) == FaultVerdict::resume;
  faulting_registers = outer;
  return resume ? EXCEPTION_CONTINUE_EXECUTION : EXCEPTION_CONTINUE_SEARCH;
}

}  // namespace

void move_fault_handler_to_front() {
  if (fault_handler == nullptr) return;
  void* fresh = AddVectoredExceptionHandler(TRUE, on_exception);
  if (void* old = fresh != nullptr ? registration.exchange(fresh) : nullptr) {
    RemoveVectoredExceptionHandler(old);
  }
}

void handle_faults(FaultVerdict (*handler)(const Fault&)) {
  fault_handler = handler;
  move_fault_handler_to_front();
}

}  // namespace cuguard::os
