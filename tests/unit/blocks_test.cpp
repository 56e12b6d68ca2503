#include "runtime/state/memory/blocks.hpp"

#include <map>
#include <random>

#include "tests/unit/catch.hpp"

namespace cuguard {

TEST_CASE("blocks are found at every address in them, young or sorted, aligned or not") {
  constexpr std::uintptr_t arena = std::uintptr_t{0x7f} << 40;
  constexpr std::uintptr_t spacing = 2048;
  std::mt19937 random(1);
  Blocks blocks;
  std::map<std::uintptr_t, std::uintptr_t> ends;
  int found = 0;
  int wrong = 0;
  // More places than young blocks have slots, and few questions, so that slots are fought over.
  for (int step = 0; step < 100'000; ++step) {
    const std::uintptr_t place = random() % 20'000;
    const std::uintptr_t begin = arena + place * spacing + (place % 4 == 0 ? 8 : 0);
    const auto live = ends.find(begin);
    if (random() % 200 == 0) {
      const std::uintptr_t address = begin + random() % 1600;
      const bool is_held = live != ends.end() && address < live->second;
      wrong += blocks.holds(address) != is_held ? 1 : 0;
      const ResourcePtr block = blocks.find(address);
      wrong += (block != nullptr ? block->range.end : 0) != (is_held ? live->second : 0) ? 1 : 0;
      found += is_held ? 1 : 0;
    } else if (live != ends.end()) {
      blocks.remove(begin);
      ends.erase(live);
    } else {
      blocks.add({begin, ends[begin] = begin + 512 * (1 + random() % 3)});
    }
  }
  CHECK(wrong == 0);
  CHECK(found > 50);

  const ResourcePtr named = blocks.find(ends.begin()->first);
  CHECK(blocks.remove(ends.begin()->first) == named);
  blocks.remove_all_in(all_addresses);
  CHECK(!blocks.holds(ends.rbegin()->first));
}

}  // namespace cuguard
