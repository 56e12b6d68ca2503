#include "policy/teardown.hpp"

#include <algorithm>

namespace cuguard {

CodeKind classify_code(const CodeFacts& facts) {
  if (facts.is_python_closure) return CodeKind::closure;
  if (facts.defines_python_module) return CodeKind::extension;
  return facts.imports_python ? CodeKind::calls_python : CodeKind::native;
}

Seconds callback_timeout(Seconds sync_timeout) { return std::max(sync_timeout, Seconds(1)); }

Stall judge_stall(const StallFacts& facts, Seconds sync_timeout) {
  const bool on_gil = facts.callback_needs_gil && facts.waiter_holds_gil;
  Seconds timeout = callback_timeout(sync_timeout);
  // A holder of the GIL that waits for other work lets go of it when that work is done.
  if (on_gil && facts.waits_for_its_stream) timeout = std::min(timeout, Seconds(2));
  if (facts.overlap < timeout) return Stall::none;
  return on_gil ? Stall::on_gil : Stall::slow;
}

}  // namespace cuguard
