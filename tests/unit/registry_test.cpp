#include "runtime/state/registry/registry.hpp"

#include <algorithm>
#include <random>
#include <span>

#include "runtime/state/registry/user_object_refs.hpp"
#include "tests/unit/catch.hpp"

namespace cuguard {
namespace {

void* at(std::uintptr_t address) { return reinterpret_cast<void*>(address * 64); }

struct Graphs {
  std::unique_ptr<Shards> shards = std::make_unique<Shards>();
  Registry registry{*shards};

  Record& root(std::uintptr_t address) { return registry.add(Kind::graph, at(address), {}); }
  Record& node(Record& graph, std::uintptr_t address) {
    return registry.sight(Kind::node, at(address), graph, {});
  }
  Record& child(Record& owner, std::uintptr_t address) {
    return registry.sight(Kind::graph, at(address), owner, {});
  }
  Life life(Kind kind, std::uintptr_t address) {
    const Record* record = registry.find(kind, at(address));
    REQUIRE(record != nullptr);
    return record->life;
  }
};

}  // namespace

TEST_CASE_METHOD(Graphs, "a child seen again under its own node keeps its record") {
  Record& owner = node(root(1), 2);
  const Ref first = child(owner, 3).ref();
  CHECK(&child(owner, 3) == first.alive());
}

TEST_CASE_METHOD(Graphs, "foreign parent: a child at an old address inherits nothing") {
  Record& old_parent = root(1);
  Record& old_child = child(node(old_parent, 2), 9);
  ref_count_of(old_child, registry.add(Kind::user_object, at(20), {}).ref()).count = 1;
  const Ref old_ref = old_child.ref();

  Record& new_parent = root(3);
  Record& new_child = child(node(new_parent, 4), 9);
  CHECK(old_ref.get() == nullptr);
  CHECK(new_child.parent_graph() == &new_parent);
  CHECK(new_child.user_objects == nullptr);

  registry.retire(old_parent, {});
  CHECK(life(Kind::graph, 9) == Life::live);
}

TEST_CASE_METHOD(Graphs, "two owners under one parent: the address follows the newer node") {
  Record& parent = root(1);
  Record& first_owner = node(parent, 2);
  const Ref first = child(first_owner, 9).ref();
  Record& second_owner = node(parent, 3);
  const Ref second = child(second_owner, 9).ref();
  CHECK(second.generation > first.generation);

  registry.retire(first_owner, {});
  REQUIRE(second.alive() != nullptr);
  CHECK(second.alive()->owner == &second_owner);
  registry.retire(second_owner, {});
  CHECK(life(Kind::graph, 9) == Life::dead);
}

TEST_CASE_METHOD(Graphs,
                 "stale retirement: neither finishing nor cancelling touches the newcomer") {
  for (const bool succeeds : {true, false}) {
    const Ref retiring = registry.begin_retirement(root(1), {});
    const Ref newcomer = root(1).ref();
    succeeds ? registry.finish_retirement(retiring) : registry.cancel_retirement(retiring);
    CHECK(registry.find_live(Kind::graph, at(1)) == newcomer.get());
    CHECK(newcomer.alive() != nullptr);
  }
}

TEST_CASE_METHOD(Graphs, "stale hierarchy: a late retirement spares every reissued address") {
  // A parent, node, child, inner node and grandchild, reissued in every order and at every moment.
  std::array<std::uintptr_t, 5> order{1, 2, 3, 4, 5};
  const auto kind_of = [](std::uintptr_t address) {
    return address % 2 == 1 ? Kind::graph : Kind::node;
  };
  do {
    for (std::size_t reissued = 0; reissued <= order.size(); ++reissued) {
      Record& parent = root(1);
      child(node(child(node(parent, 2), 3), 4), 5);
      const Ref retiring = registry.begin_retirement(parent, {});

      Record& other = root(10);
      for (const std::uintptr_t address : std::span(order).first(reissued)) {
        kind_of(address) == Kind::node ? node(other, address)
                                       : child(node(other, 100 + address), address);
      }
      registry.finish_retirement(retiring);
      for (std::size_t index = 0; index < order.size(); ++index) {
        REQUIRE(life(kind_of(order[index]), order[index]) ==
                (index < reissued ? Life::live : Life::dead));
      }
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE_METHOD(Graphs, "a failed call puts the whole hierarchy back") {
  Record& parent = root(1);
  child(node(parent, 2), 3);
  registry.cancel_retirement(registry.begin_retirement(parent, {}));
  CHECK(life(Kind::graph, 1) == Life::live);
  CHECK(life(Kind::node, 2) == Life::live);
  CHECK(life(Kind::graph, 3) == Life::live);
}

TEST_CASE_METHOD(Graphs, "a copy counts its children's references apart from its own") {
  const Ref object = registry.add(Kind::user_object, at(20), {}).ref();
  Record& original = root(1);
  ref_count_of(original, object).count = 2;
  ref_count_of(child(node(original, 2), 3), object).count = 5;
  Record& copy = root(4);
  copy_user_object_refs(copy, original);
  CHECK(ref_count_of(copy, object).count == 2);
  CHECK(ref_count_of(copy, object).in_unseen_children == 5);
}

TEST_CASE_METHOD(Graphs, "a placeholder expires after exactly the quarantine's size") {
  const std::vector<Placeholder>& expired = shards->all()[0]->expired;
  for (std::uintptr_t address = 1; address <= Shard::quarantine_size + 1; ++address) {
    CHECK(expired.empty());
    Record& stream = registry.add(Kind::stream, at(address), {});
    registry.retire(stream, {});
    stream.state = PlaceholderState{.is_block = true};
  }
  REQUIRE(expired.size() == 1);
  CHECK(expired[0].handle == at(1));
  CHECK(registry.find(Kind::stream, at(1)) == nullptr);
  CHECK(registry.find_quarantined(Kind::stream, at(2)) != nullptr);
}

TEST_CASE_METHOD(Graphs, "one large retirement is remembered whole, and later trimmed") {
  constexpr std::uintptr_t count = 2 * Shard::graveyard_size;
  Record& large = root(1);
  for (std::uintptr_t address = 1; address <= count; ++address) node(large, address);
  registry.retire(large, {});
  const auto dead_nodes = [&] {
    std::size_t dead = 0;
    registry.for_each([&](const Record& record) { dead += record.kind == Kind::node ? 1 : 0; });
    return dead;
  };
  CHECK(dead_nodes() == count);
  registry.retire(node(root(2), count + 1), {});
  CHECK(dead_nodes() == Shard::graveyard_size + 1);
}

TEST_CASE_METHOD(Graphs, "under seeded address reuse, the latest claim to an address always wins") {
  std::mt19937 random(2027);
  std::array<Ref, 8> latest{};
  std::vector<Ref> retiring;
  for (int step = 0; step < 20000; ++step) {
    const std::uintptr_t address = random() % latest.size();
    if (Record* record = registry.find_live(Kind::graph, at(address + 1))) {
      retiring.push_back(registry.begin_retirement(*record, {}));
    } else if (random() % 2 == 0 || retiring.empty()) {
      latest[address] = root(address + 1).ref();
    } else {
      std::swap(retiring[random() % retiring.size()], retiring.back());
      registry.finish_retirement(retiring.back());
      retiring.pop_back();
    }
    const Record* found = registry.find(Kind::graph, at(address + 1));
    REQUIRE(found == latest[address].get());
    if (found != nullptr && found->life == Life::dead) {
      REQUIRE(shards->at(found->handle)->may_be_dead(Kind::graph, found->handle));
    }
  }
}

}  // namespace cuguard
