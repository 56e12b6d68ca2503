#include "runtime/checks/handles/reservation.hpp"

#include <array>
#include <cstdlib>
#include <future>
#include <random>
#include <utility>

#include "tests/unit/catch.hpp"

namespace cuguard {

TEST_CASE("a freed handle's block is taken back, whatever its size") {
  for (const std::size_t size : {24, 360, 1000}) {
    Reserver reserver;
    for (int round = 0; round < 100; ++round) {
      void* handle = std::calloc(1, size);
      void* other = std::malloc(size);
      REQUIRE(reserver.destroy_and_reserve(handle, [&] {
        std::free(handle);
        std::free(other);
        return true;
      }));
      std::free(handle);
    }
  }
}

TEST_CASE("handles that the heap has rounded up do not lead the search astray") {
  const auto count_misses = [](std::size_t size) {
    Reserver reserver;
    int misses = 0;
    for (int round = 0; round < 100; ++round) {
      const bool is_rounded_up = round % 10 == 0;
      void* handle = std::calloc(1, is_rounded_up ? size + 16 : size);
      const bool reserved = reserver.destroy_and_reserve(handle, [&] {
        std::free(handle);
        return true;
      });
      if (reserved) std::free(handle);
      // glibc merges a large block into its neighbours unless room was made for it.
      const bool may_be_merged = size > 120 && (is_rounded_up || round == 1);
      if (!reserved && !may_be_merged) ++misses;
    }
    return misses;
  };
  // Another thread has another heap, without the holes that earlier tests have left.
  for (const std::size_t size : {24, 360})
    CHECK(std::async(std::launch::async, count_misses, size).get() == 0);
}

TEST_CASE("under seeded heap traffic, nearly every block is taken back") {
  for (const std::size_t size : {24, 296, 360}) {
    std::mt19937 random(2027);
    std::array<void*, 2000> others{};
    std::array<void*, 256> kept{};
    Reserver reserver;
    int misses = 0;
    for (std::size_t round = 0; round < 20'000; ++round) {
      std::free(std::exchange(others[random() % others.size()], std::malloc(8 + random() % 700)));
      void* handle = std::calloc(1, size);
      const bool reserved = reserver.destroy_and_reserve(handle, [&] {
        std::free(handle);
        return true;
      });
      misses += reserved ? 0 : 1;
      std::free(std::exchange(kept[round % kept.size()], reserved ? handle : nullptr));
    }
    for (void* block : others) std::free(block);
    for (void* block : kept) std::free(block);
    CHECK(misses <= 200);
  }
}

TEST_CASE("a handle that is not from the heap is destroyed every time, and never taken") {
  Reserver reserver;
  int handle = 7;
  int destroys = 0;
  for (int round = 0; round < 20; ++round) {
    CHECK_FALSE(reserver.destroy_and_reserve(&handle, [&] { return ++destroys > 0; }));
  }
  CHECK(destroys == 20);
  CHECK(handle == 7);
}

}  // namespace cuguard
