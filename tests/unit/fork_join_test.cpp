#include "runtime/state/order/fork_join.hpp"

#include <algorithm>
#include <random>
#include <set>

#include "tests/unit/catch.hpp"

namespace cuguard {

using Streams = std::vector<std::size_t>;

TEST_CASE("unjoined forks are those that sets of operations find") {
  constexpr std::size_t count = 5;
  using Operations = std::set<int>;
  std::set<Streams> answers;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    ForkJoin order;
    std::array<Operations, count> issued;
    std::array<Operations, count> awaited;
    std::array<std::pair<ForkJoin::Point, Operations>, 3> events{};
    for (int step = 0; step < 60; ++step) {
      const std::size_t stream = random() % count;
      auto& [point, operations] = events.at(random() % events.size());
      if (const auto choice = random() % 7; choice == 0) {
        order.add_operation(stream);
        issued.at(stream).insert(step);
        awaited.at(stream).insert(step);
      } else if (choice <= 3) {
        point = order.record(stream);
        operations = awaited.at(stream);
      } else {
        order.wait(stream, point);
        awaited.at(stream).insert(operations.begin(), operations.end());
      }
      Streams expected;
      for (std::size_t fork = 0; fork < count; ++fork) {
        if (!std::ranges::includes(awaited[0], issued.at(fork))) expected.push_back(fork);
      }
      REQUIRE(order.unjoined() == expected);
      answers.insert(expected);
    }
  }
  CHECK(answers.size() == 1U << (count - 1));
}

// A count for each pair of these forks would take 80 GB.
TEST_CASE("a long chain of forks is joined through its last") {
  constexpr std::size_t forks = 200'000;
  ForkJoin order;
  for (std::size_t fork = 1; fork <= forks; ++fork) {
    order.wait(fork, order.record(fork - 1));
    order.add_operation(fork);
  }
  CHECK(order.unjoined().size() == forks);
  order.wait(0, order.record(forks - 1));
  CHECK(order.unjoined() == Streams{forks});
  order.wait(0, order.record(forks));
  CHECK(order.unjoined().empty());
}

}  // namespace cuguard
