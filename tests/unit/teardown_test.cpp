#include "policy/teardown.hpp"

#include "tests/unit/catch.hpp"

using namespace cuguard;

TEST_CASE("at shutdown an extension's queued work is tried, and a closure's is not") {
  CallbackFacts facts{
      .kind = CodeKind::extension, .gil_is_out_of_reach = true, .is_queued_work = true};
  CHECK(judge_arrival(facts) == Arrival::in_time);
  facts.kind = CodeKind::closure;
  CHECK(judge_arrival(facts) == Arrival::after_shutdown);
}

TEST_CASE("code is native unless something shows that it is Python's") {
  CHECK(classify_code({.is_python_closure = true}) == CodeKind::closure);
  CodeFacts library;
  CHECK(classify_code(library) == CodeKind::native);
  library.imports_python = true;
  CHECK(classify_code(library) == CodeKind::calls_python);
  library.defines_python_module = true;
  CHECK(classify_code(library) == CodeKind::extension);
}

TEST_CASE("only Python's callbacks are withheld at shutdown, and any after an unload") {
  const auto [kind, at_shutdown] = GENERATE(table<CodeKind, Arrival>({
      {CodeKind::native, Arrival::in_time},
      {CodeKind::calls_python, Arrival::in_time},
      {CodeKind::extension, Arrival::after_shutdown},
      {CodeKind::closure, Arrival::after_shutdown},
  }));
  CHECK(judge_arrival({.kind = kind}) == Arrival::in_time);
  CHECK(judge_arrival({.kind = kind, .gil_is_out_of_reach = true}) == at_shutdown);
  CHECK(judge_arrival({.kind = kind, .interpreter_was_replaced = true}) == at_shutdown);
  CHECK(judge_arrival({.kind = kind, .library_is_gone = true}) == Arrival::after_unload);
}

TEST_CASE("a stall is called early only when the deadlock is certain") {
  const Seconds timeout(30);
  CHECK(judge_stall({Seconds(1), true, true, true}, timeout) == Stall::none);
  CHECK(judge_stall({Seconds(2), true, true, true}, timeout) == Stall::on_gil);
  CHECK(judge_stall({Seconds(29), true, true, false}, timeout) == Stall::none);
  CHECK(judge_stall({Seconds(30), true, true, false}, timeout) == Stall::on_gil);
  CHECK(judge_stall({Seconds(29), true, false, true}, timeout) == Stall::none);
  CHECK(judge_stall({Seconds(29), false, true, true}, timeout) == Stall::none);
  CHECK(judge_stall({Seconds(30), false, false, true}, timeout) == Stall::slow);
  CHECK(judge_stall({Seconds(0.5), false, false}, Seconds(0)) == Stall::none);
}
