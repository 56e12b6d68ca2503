#include <set>
#include <thread>

#include "runtime/state/registry/registry.hpp"
#include "tests/unit/catch.hpp"

namespace cuguard {
namespace {

void* at(std::uintptr_t region, std::uintptr_t place) {
  return reinterpret_cast<void*>(region << Shards::region_bits | place * 64);
}

struct Heaps {
  std::unique_ptr<Shards> shards = std::make_unique<Shards>();

  // Each call stands for a thread, with heaps in these regions.
  void add_thread(std::initializer_list<std::uintptr_t> regions) const {
    std::thread([&] {
      Registry registry(*shards);
      for (const std::uintptr_t region : regions) {
        registry.add(Kind::user_object, at(region, 0), {});
      }
    }).join();
  }

  std::size_t shards_locked_for(Kind kind, void* handle, void* other = nullptr) const {
    std::size_t count = 0;
    Registry(kind, handle, other, *shards).for_each_shard([&](Shard&) { ++count; });
    return count;
  }
};

}  // namespace

TEST_CASE_METHOD(Heaps, "a thread has one shard for all its heaps, and locks only that") {
  add_thread({1, 2});
  add_thread({3, 1});
  CHECK(shards->at(at(1, 5)) == shards->at(at(2, 5)));
  CHECK(shards->at(at(1, 5)) != shards->at(at(3, 5)));
  CHECK(shards_locked_for(Kind::graph, at(1, 5), at(2, 5)) == 1);
  CHECK(shards_locked_for(Kind::graph, at(1, 5), at(3, 5)) == 2);
  CHECK(shards_locked_for(Kind::event, at(4, 5)) == 2);
}

TEST_CASE_METHOD(Heaps, "threads beyond the limit share shards evenly") {
  std::multiset<Shard*> used;
  for (std::uintptr_t region = 1; region <= 2 * Shard::limit; ++region) {
    add_thread({region});
    used.insert(shards->at(at(region, 0)));
  }
  for (Shard* shard : used) REQUIRE(used.count(shard) == 2);
}

TEST_CASE_METHOD(Heaps, "a graph that spans shards takes every lock for as long as it lives") {
  for (const std::uintptr_t region : {1, 2, 3}) add_thread({region});
  Ref graph;
  {
    Registry registry(*shards);
    graph = registry.add(Kind::graph, at(1, 1), {}).ref();
    registry.sight(Kind::node, at(2, 1), *graph.get(), {});
  }
  CHECK(shards_locked_for(Kind::graph, at(1, 1)) == 3);
  CHECK(shards_locked_for(Kind::node, at(2, 1)) == 3);
  CHECK(shards_locked_for(Kind::event, at(1, 2)) == 1);
  CHECK(shards_locked_for(Kind::graph, at(3, 1)) == 1);

  Registry(Kind::graph, at(1, 1), nullptr, *shards).retire(*graph.get(), {});
  CHECK(shards->at(at(2, 1))->may_be_dead(Kind::node, at(2, 1)));
  CHECK(shards_locked_for(Kind::graph, at(1, 1)) == 1);
  CHECK(shards_locked_for(Kind::node, at(2, 1)) == 1);
}

TEST_CASE_METHOD(Heaps, "a context owns handles in every shard, and they still take one lock") {
  for (const std::uintptr_t region : {1, 2}) add_thread({region});
  auto* handle = static_cast<CUcontext>(at(1, 1));
  for (void* stream : {at(1, 2), at(2, 2)}) {
    Registry(Kind::stream, stream, nullptr, *shards).add(Kind::stream, stream, {}, handle);
  }
  CHECK(shards_locked_for(Kind::stream, at(2, 2)) == 1);
  CHECK(shards_locked_for(Kind::graph, at(2, 3)) == 1);
  Registry registry(*shards);
  REQUIRE(registry.handles_of(handle).size() == 2);
  registry.retire(*registry.find(Kind::stream, at(1, 2)), {});
  REQUIRE(registry.handles_of(handle).size() == 1);
  CHECK(registry.handles_of(handle)[0].get()->handle == at(2, 2));
}

TEST_CASE_METHOD(Heaps, "a function dies with its library in another shard, and slows no graph") {
  struct Obituary : Watcher {
    explicit Obituary(std::string& written) : text(written) {}
    void on_death(const Record& record) override { text = record.death.circumstance; }
    std::string& text;
  };
  add_thread({1});
  add_thread({2});
  std::string circumstance;
  {
    Registry registry(*shards);
    Record& library = registry.add(Kind::library, at(1, 1), {});
    registry.sight(Kind::function, at(2, 1), library, {}).watcher =
        std::make_unique<Obituary>(circumstance);
  }
  CHECK(shards_locked_for(Kind::function, at(2, 1)) == 1);
  CHECK(shards_locked_for(Kind::graph, at(2, 2)) == 1);
  Registry registry(Kind::library, at(1, 1), nullptr, *shards);
  registry.retire(*registry.find(Kind::library, at(1, 1)), {});
  CHECK(circumstance == "with its library");
  CHECK(registry.find(Kind::function, at(2, 1))->life == Life::dead);
}

TEST_CASE_METHOD(Heaps, "numbers and generations are unique, and the first numbers are in order") {
  for (const std::uintptr_t region : {1, 2, 3}) add_thread({region});
  Registry registry(*shards);
  std::set<std::uint32_t> numbers;
  std::set<std::uint64_t> generations;
  for (std::uint32_t count = 1; count <= 5000; ++count) {
    const Record& record = registry.add(Kind::event, at(1 + count % 3, count), {});
    REQUIRE(numbers.insert(record.number).second);
    REQUIRE(generations.insert(record.generation).second);
    if (count <= 1000) REQUIRE(record.number == count);
  }
}

}  // namespace cuguard
