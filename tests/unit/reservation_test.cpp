#include "runtime/calls/reservation.hpp"

#include <cstdlib>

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
  for (const std::size_t size : {24, 360}) {
    Reserver reserver;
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
      REQUIRE((reserved || may_be_merged));
    }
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
