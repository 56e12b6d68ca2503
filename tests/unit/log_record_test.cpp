#include "policy/log_record.hpp"

#include "policy/text.hpp"
#include "tests/unit/catch.hpp"

namespace cuguard {
namespace {

FindingRecord use_after_destroy() {
  return {
      .check = "use-after-destroy",
      .action = "call refused",
      .message = "cuLaunchKernel on stream #7",
      .fix = "keep it",
      .pid = 4121,
      .tid = 4121,
      .stacks = {{"used", 4121, "", {{"step()", "/s/solver.cu", 88}, {"main", "main.cpp", 31}}},
                 {"destroyed",
                  4130,
                  "test_a.py::test_b",
                  {{.module = "/lib/libpool.so", .offset = 0x1a},
                   {.function = "__del__", .file = "pipeline.py", .line = 212, .python = true}}},
                 {"created", 4121}}};
}

}  // namespace

TEST_CASE("a finding reads as a few aligned lines") {
  CHECK(to_text(use_after_destroy(), false) ==
        "==4121== cuguard error use-after-destroy: cuLaunchKernel on stream #7\n"
        "  action: call refused\n"
        "  used, thread 4121:        step() solver.cu:88  <  main() main.cpp:31\n"
        "  destroyed, thread 4130:   libpool.so+0x1a  <  pipeline.py:212 in __del__\n"
        "                            in test test_a.py::test_b\n"
        "  created, thread 4121:     (no stack kept)\n"
        "  fix: keep it\n");
}

TEST_CASE("a long function loses its template arguments first") {
  const std::string name = "Pool<std::vector<" + std::string(60, 'T') + "> >::drop(int)";
  CHECK(describe({name, "pool.cpp", 3}) == "Pool<...>::drop(int) pool.cpp:3");
}

TEST_CASE("control characters and invalid UTF-8 stay text") {
  CHECK(printable("é€😀 \x1b[2J\n\xff\xc2\x9b\xe2\x82") ==
        R"(é€😀 \x1b[2J\x0a\xff\xc2\x9b\xe2\x82)");
  CHECK(to_json_line(TroubleRecord{7, "é\"\n\x1b\xff"}) ==
        R"({"version":1,"pid":7,"trouble":"\u00e9\"\n\u001b\ufffd"})"
        "\n");
}

TEST_CASE("a fingerprint depends on the check and the place alone") {
  const std::string original = fingerprint(use_after_destroy());
  FindingRecord other = use_after_destroy();
  other.pid = other.stacks[0].tid = 1;
  other.message = other.stacks[0].test = other.stacks[1].frames[1].function = "other";
  other.stacks[0].frames[0].file = "/elsewhere/solver.cu";
  other.stacks[0].frames[0].offset = 99;
  CHECK(fingerprint(other) == original);
  other.stacks[0].frames[1].line = 32;
  CHECK(fingerprint(other) != original);
  other = use_after_destroy();
  other.check = "leak";
  CHECK(fingerprint(other) != original);
}

}  // namespace cuguard
