#include "runtime/stacks/unwind_cache.hpp"

#include <map>
#include <memory>
#include <random>
#include <vector>

#include "tests/unit/catch.hpp"

namespace cuguard {
namespace {

// A made-up stack in which, as in a real one, each word says where the next that matters is.
struct Stack {
  std::unique_ptr<UnwindCache> cache = std::make_unique<UnwindCache>();
  std::vector<std::uintptr_t> words = std::vector<std::uintptr_t>(100'000);
  const os::Frame frame{nullptr, words.data(), nullptr};

  os::UnwindInputs lay_out(const std::vector<std::uintptr_t>& steps) {
    os::UnwindInputs inputs;
    std::uintptr_t* word = words.data();
    for (const std::uintptr_t step : steps) {
      *word = step;
      inputs.add(reinterpret_cast<std::uintptr_t>(word));
      word += step;
    }
    return inputs;
  }

  // What the cache has for this stack, to which it is offered `value` on a miss.
  std::uint64_t recall(const std::vector<std::uintptr_t>& steps, std::uint64_t value) {
    const os::UnwindInputs inputs = lay_out(steps);
    std::uint64_t key = 77;
    const std::uint64_t found = cache->find(key, frame);
    if (found == 0) cache->insert(key, frame, inputs, value);
    return found;
  }
};

}  // namespace

TEST_CASE_METHOD(Stack, "a stack is found again, whatever happens to the words beside its inputs") {
  CHECK(recall({3, 4, 5}, 9) == 0);
  words[1] = words[8] = 1234;
  CHECK(recall({3, 4, 5}, 10) == 9);
  CHECK(recall({3, 4, 6}, 11) == 0);
  CHECK(recall({3, 4, 5}, 12) == 9);
  CHECK(recall({3, 4, 6}, 13) == 11);
}

TEST_CASE_METHOD(Stack,
                 "a inputs of any length up to the limit is told from one that ends otherwise") {
  for (std::size_t length = 1; length <= os::UnwindInputs::room; ++length) {
    cache = std::make_unique<UnwindCache>();
    const std::vector<std::uintptr_t> one(length, 1);
    std::vector<std::uintptr_t> other = one;
    other.back() = 2;
    REQUIRE(recall(one, 9) == 0);
    REQUIRE(recall(other, 10) == 0);
    REQUIRE(recall(one, 11) == 9);
    REQUIRE(recall(other, 12) == 10);
  }
}

TEST_CASE_METHOD(Stack, "inputs that are too many or too far apart are not kept") {
  for (const auto& steps :
       {std::vector<std::uintptr_t>(os::UnwindInputs::room + 1, 1), {70'000, 1}}) {
    recall(steps, 9);
    CHECK(recall(steps, 9) == 0);
  }
}

TEST_CASE_METHOD(Stack, "among many seeded stacks from one frame, none is taken for another") {
  std::mt19937 random(2027);
  std::map<std::vector<std::uintptr_t>, std::uint64_t> ids;
  int hits = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::vector<std::uintptr_t> steps(8);
    for (std::uintptr_t& step : steps) step = 1 + random() % 2;
    const std::uint64_t id = ids.try_emplace(steps, ids.size() + 1).first->second;
    const std::uint64_t found = recall(steps, id);
    REQUIRE((found == 0 || found == id));
    hits += found != 0 ? 1 : 0;
  }
  CHECK(hits == 20'000 - static_cast<int>(ids.size()));
}

}  // namespace cuguard
