#include "policy/suppressions.hpp"

#include "policy/text.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/random_text.hpp"

namespace cuguard {
namespace {

FindingRecord sample() {
  return {.check = "double-destroy",
          .stacks = {{.frames = {{.function = "cudaStreamDestroy", .module = "/lib/libcudart.so"},
                                 {"Pool::drop(int)", "/src/pool.cpp", 9, "/lib/libpool.so"}}},
                     {.test = "test_a.py::test_b",
                      .frames = {{.function = "make", .file = "/a/job.py", .python = true}}}}};
}

bool hides(std::string_view file, const FindingRecord& finding = sample()) {
  const auto parsed = parse_suppressions(file);
  return parsed.problems.empty() && is_suppressed(finding, parsed.suppressions);
}

// The definition of a whole match, by backtracking.
bool glob(std::string_view pattern, std::string_view text) {
  if (pattern.empty()) return text.empty();
  if (pattern[0] == '*') {
    return glob(pattern.substr(1), text) || (!text.empty() && glob(pattern, text.substr(1)));
  }
  return text.starts_with(pattern[0]) && glob(pattern.substr(1), text.substr(1));
}

}  // namespace

TEST_CASE("a suppression names a check and a function, file, module or test in any stack") {
  for (const char* line :
       {"double-destroy:Pool::drop", "double-destroy:^Pool::drop$", "*:^pool.cpp",
        "double-*:libpool*.so", "*:/a/job.py", "*:test_b", "double-destroy:*"}) {
    CAPTURE(line);
    CHECK(hides(line));
  }
  for (const char* line : {"leak:*", "*:^drop", "*:pool::drop", "*:^$", "# double-destroy:*"}) {
    CAPTURE(line);
    CHECK_FALSE(hides(line));
  }
  CHECK(hides("leak:*", {.check = "leak"}));
}

TEST_CASE("a suppression file is read as people save it") {
  const std::vector<Suppression> wanted{{"leak", "f()::{lambda()#1}"}, {"double-destroy", "a b"}};
  for (const char* file :
       {"leak:f()::{lambda()#1}\ndouble-destroy:a b\n",
        "\xef\xbb\xbf# why\r\n\r\n Leak : f()::{lambda()#1}  # why\r\nDOUBLE_DESTROY:\t\"a b\"",
        "leak:f()::{lambda()#1}\xc2\xa0\rdouble-destroy:a b\r"}) {
    CHECK(parse_suppressions(file).suppressions == wanted);
    CHECK(parse_suppressions(file).problems.empty());
  }
}

TEST_CASE("an unusable suppression is named by its line, and the others hold") {
  const auto parsed = parse_suppressions("leak\r\n\r\nrace:f\nleak:\nleak:g");
  CHECK(parsed.suppressions == std::vector<Suppression>{{"leak", "g"}});
  CHECK(parsed.problems ==
        std::vector<std::string>{"line 1: expected check:pattern, not 'leak'",
                                 "line 3: no check is named 'race'",
                                 "line 4: the pattern is missing; * matches everything"});
  CHECK(parse_suppressions("\xff\xfel").problems.at(0) == "it is in UTF-16; save it as UTF-8");
  CHECK(parse_suppressions(std::string(max_suppression_file_size + 1, '\n')).problems.size() == 1);
}

TEST_CASE("patterns match as their definition says") {
  std::mt19937 random(2);
  for (int round = 0; round < 20'000; ++round) {
    const std::string body = "a" + random_text(random, 5, {"a", "b", "*"}) + "b";
    const std::string text = random_text(random, 8, {"a", "b"});
    const bool start = random() % 2 == 0;
    const bool end = random() % 2 == 0;
    const std::string pattern = (start ? "^" : "") + body + (end ? "$" : "");
    if (matches_pattern(pattern, text) !=
        glob((start ? "" : "*") + body + (end ? "" : "*"), text)) {
      FAIL(pattern << " on " << text);
    }
  }
  CHECK(matches_pattern("^*a*$", "bab"));
}

TEST_CASE("a written suppression hides its finding, whatever the function is called") {
  CHECK(suppression_for(sample()) == "double-destroy:@^Pool::drop(int)$");
  FindingRecord deeper = sample();
  deeper.stacks[0].frames.insert(deeper.stacks[0].frames.begin(), {.function = "callee()"});
  CHECK_FALSE(hides(suppression_for(sample()).value(), deeper));
  CHECK_FALSE(suppression_for({.check = "leak"}));
  std::mt19937 random(3);
  for (int round = 0; round < 5'000; ++round) {
    FindingRecord finding = sample();
    finding.stacks[0].frames[1].function =
        "f" + random_text(random, 8, {" ", "#", "\n", "leak:*", "$", "^", "\"", "\t", "é"});
    const std::string line = suppression_for(finding).value();
    if (!hides(line, finding) || parse_suppressions(line).suppressions.size() != 1) FAIL(line);
  }
}

TEST_CASE("a written suppression hides no other place") {
  const auto at = [](const std::string& function) {
    return FindingRecord{.check = "leak", .stacks = {{.frames = {{.function = function}}}}};
  };
  const std::vector<std::string> names{
      "计算", "计",  "step", "*",  "f(int*)",  "f(int**)", "f(int, int)", "a #1",  "a #2", "a",
      " a",   "a ",  "a\n",  "a$", "^a",       "\"a\"",    "a\\x0a",      "a\\",   "a\t#", "é",
      "è",    "a=b", "a:b",  " ",  "\xc2\xa0", "caf\xe9",  "cafe",        {'a', 0}};
  for (const std::string& name : names) {
    const std::string line = suppression_for(at(name)).value();
    for (const std::string& other : names) {
      CAPTURE(line, other);
      CHECK(hides(line, at(other)) == (other == name));
    }
  }
  CHECK(suppression_for(at("计算")) == "leak=\"计算\"");
  CHECK_FALSE(suppression_for(at("")));
  CHECK(hides(R"(leak:C:\x41=)", at(R"(C:\x41=)")));
  for (const char* line : {"leak=a", R"(leak="")", R"(leak="\")", R"(leak="\x4g")"}) {
    CAPTURE(line);
    CHECK(parse_suppressions(line).problems.size() == 1);
  }
}

TEST_CASE("any suppression file gives usable lines and a few clean problems") {
  std::mt19937 random(4);
  std::size_t usable = 0;
  for (int round = 0; round < 3'000; ++round) {
    const auto parsed = parse_suppressions(
        random_text(random, 120, {"leak:", "*", ":", "\n", "\n", "\r", "#", " ", "^", "$", "f"}));
    usable += parsed.suppressions.size();
    is_suppressed(sample(), parsed.suppressions);
    for (const std::string& problem : parsed.problems) {
      if (printable(problem) != problem || parsed.problems.size() > 21) FAIL(problem);
    }
  }
  CHECK(usable > 1000);
}

}  // namespace cuguard
