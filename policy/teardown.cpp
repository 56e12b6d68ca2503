#include "policy/teardown.hpp"

#include <algorithm>

namespace cuguard {

CodeKind classify_code(const CodeFacts& facts) {
  if (!facts.python_is_loaded) return CodeKind::native;
  if (!facts.in_a_module) return CodeKind::closure;
  if (facts.defines_python_module) return CodeKind::extension;
  return facts.imports_python ? CodeKind::calls_python : CodeKind::native;
}

Seconds callback_patience(Seconds sync_timeout) { return std::max(sync_timeout, Seconds(1)); }

Stall judge_stall(const StallFacts& facts, Seconds sync_timeout) {
  // Not at once: the GIL's holder may be waiting for other work, and let go when that is done.
  constexpr Seconds gil_patience(2);
  const Seconds patience = callback_patience(sync_timeout);
  if (facts.callback_needs_gil && facts.waiter_holds_gil) {
    return facts.overlap >= std::min(patience, gil_patience) ? Stall::on_gil : Stall::none;
  }
  return facts.overlap >= patience ? Stall::unexplained : Stall::none;
}

}  // namespace cuguard
