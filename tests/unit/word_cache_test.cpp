#include "runtime/base/word_cache.hpp"

#include <thread>

#include "tests/unit/catch.hpp"

namespace cuguard {

TEST_CASE("a word cache keeps keys that share a place, and always the latest") {
  WordCache<8> cache;
  CHECK(cache.find(0) == 0);
  for (std::uint64_t i = 1; i <= 4; ++i) cache.insert(8 * i + 7, i);
  for (std::uint64_t i = 1; i <= 4; ++i) CHECK(cache.find(8 * i + 7) == i);
  cache.insert(807, 100);
  CHECK(cache.find(807) == 100);
}

TEST_CASE("racing writers never pair a key with another's value") {
  WordCache<2> cache;
  std::atomic<int> wrong{0};
  std::atomic<int> started{0};
  const auto churn = [&] {
    for (++started; started < 2;) std::this_thread::yield();
    for (std::uint64_t round = 0; round < 100'000; ++round) {
      const std::uint64_t key = round % 61;
      cache.insert(key, key + 1);
      const std::uint64_t found = cache.find(key ^ 1);
      if (found != 0 && found != (key ^ 1) + 1) ++wrong;
    }
  };
  std::thread other(churn);
  churn();
  other.join();
  CHECK(wrong == 0);
}

}  // namespace cuguard
