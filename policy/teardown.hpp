// Whether a callback may still run, and when one that has not returned counts as stalled.
#pragma once

#include <chrono>

namespace cuguard {

enum class CodeKind {
  native,        // JIT code too
  calls_python,  // an embedding program or a helper library: most of its code is not Python's
  extension,     // a Python extension module, or the interpreter itself
  closure,       // a Python function that ctypes or cffi has wrapped
};

struct CodeFacts {
  bool is_python_closure = false;
  bool defines_python_module = false;
  bool imports_python = false;
};

CodeKind classify_code(const CodeFacts& facts);

constexpr bool belongs_to_python(CodeKind kind) {
  return kind == CodeKind::extension || kind == CodeKind::closure;
}

struct CallbackFacts {
  CodeKind kind = CodeKind::native;
  bool library_is_gone = false;
  bool interpreter_was_replaced = false;  // by a second Py_Initialize
  bool gil_is_out_of_reach = false;       // for the thread on which the callback arrives
  bool is_queued_work = false;            // a host function, not a destructor
};

enum class Arrival { in_time, after_unload, after_shutdown };

constexpr Arrival judge_arrival(const CallbackFacts& facts) {
  if (facts.library_is_gone) return Arrival::after_unload;
  // Withholding queued work would make a later synchronize lie, so an extension's runs for as long
  // as it does not ask for the GIL.
  const bool may_try = facts.is_queued_work && facts.kind == CodeKind::extension;
  const bool python_is_gone =
      facts.interpreter_was_replaced || (facts.gil_is_out_of_reach && !may_try);
  return belongs_to_python(facts.kind) && python_is_gone ? Arrival::after_shutdown
                                                         : Arrival::in_time;
}

using Seconds = std::chrono::duration<double>;

// How long a running callback is given. A sync timeout of zero must not let dlclose unmap one.
Seconds callback_timeout(Seconds sync_timeout);

struct StallFacts {
  Seconds overlap{};  // for how long one callback and one wait in the driver have both gone on
  bool callback_needs_gil = false;
  bool waiter_holds_gil = false;
  bool waits_for_its_stream = false;
};

enum class Stall {
  none,
  on_gil,  // a deadlock, certainly or very likely
  slow,    // nothing shows that it will not return
};

Stall judge_stall(const StallFacts& facts, Seconds sync_timeout);

}  // namespace cuguard
