// A stale destroy never hits a newcomer, and a correct program does not notice the precaution.
#include <algorithm>
#include <cstdlib>
#include <set>

#include "tests/scenarios/cases/newcomers.hpp"
#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/os/os.hpp"

using namespace scenarios;

namespace {

constexpr int guarantee = 256;
constexpr Need orderly_heap{"a heap that gives out next the block freed last, as glibc's does",
                            [](const Machine&) { return os::heap_reissues_in_order(); }};

// Leaves free blocks of every other size, so that the heap must round some requests up.
void make_holes_in_heap(int seed) {
  std::vector<void*> holes;
  static auto& walls = *new std::vector<void*>;  // outlives a leak checker
  for (std::size_t size = seed % 100 == 0 ? 40 : 24; size < 500; size += 32) {
    for (int count = 0; count < 20; ++count) {
      holes.push_back(std::malloc(size));
      walls.push_back(std::malloc(size));
    }
  }
  for (void* hole : holes) std::free(hole);
  // A large request makes glibc sort its small free blocks in with the others.
  walls.push_back(std::malloc(4096));
}

template <class Handle>
void declare_kind(const std::string& kind, Handle (*make)(), CUresult (*destroy)(Handle),
                  CUresult refusal) {
  Scenario("reuse/" + kind + "/stale-destroy-spares-the-newcomer")
      .in_self_test(kind == "graph")
      .bare(Ending::crashes_or_fails)
      .reports({"double-destroy", {}, {"destroyed again", "destroyed"}})
      .runs_with_twin([=](bool mistaken) {
        fill_allocator_caches(make, destroy);
        Handle stale = make();
        CHECK(destroy(stale));
        const std::vector<Handle> newcomers = newcomers_up_to(stale, make, destroy);
        if (mistaken) EXPECT(destroy(stale), refusal);
        for (Handle newcomer : newcomers) CHECK(destroy(newcomer));
      });

  const auto last_256_are_kept = [=](bool with_holes) {
    std::vector<Handle> destroyed;
    for (int round = 0; round < 3 * guarantee; ++round) {
      if (with_holes && round % 50 == 0) make_holes_in_heap(round);
      Handle handle = make();
      const auto recent = destroyed.end() - std::min(round, guarantee);
      REQUIRE(std::find(recent, destroyed.end(), handle) == destroyed.end());
      CHECK(destroy(handle));
      destroyed.push_back(handle);
    }
    EXPECT(destroy(destroyed.end()[-guarantee]), refusal);
  };
  for (const bool with_holes : {false, true}) {
    Scenario scenario("reuse/" + kind + "/last-256-are-not-reissued" +
                      (with_holes ? "-from-a-worn-heap" : ""));
    if (kind == "stream") scenario.needs(orderly_heap);
    if (with_holes) scenario.set("GLIBC_TUNABLES", "");
    scenario.bare(Ending::fails).reports({"double-destroy"}).runs([=] {
      last_256_are_kept(with_holes);
    });
  }

  // Freed addresses are soon reissued, so few addresses mean that few are being held.
  Scenario("reuse/" + kind + "/held-resources-are-bounded").needs(fake_driver).runs([=] {
    std::set<Handle> addresses;
    for (int round = 0; round < 24 * guarantee; ++round) {
      Handle handle = make();
      addresses.insert(handle);
      CHECK(destroy(handle));
    }
    REQUIRE(addresses.size() <= 8 * guarantee);
  });
}

}  // namespace

SCENARIOS {
  // Were destroyed streams kept alive, the driver would have to make more, and wait for the GPU.
  Scenario("reuse/stream/quarantine-does-not-wait-for-running-work").runs([] {
    CUstream busy = make_stream();
    const HeldWork work(busy);
    for (int round = 0; round < 600; ++round) CHECK(cuStreamDestroy(make_stream()));
    work.release();
    CHECK(cuStreamSynchronize(busy));
  });

  Scenario("reuse/event/shells-made-in-callbacks-are-bounded")
      .tolerates("callback-calls-cuda")
      .runs([] {
        CUstream stream = make_stream();
        std::set<CUevent> addresses;
        for (int round = 0; round < 2000; ++round) {
          CUevent event = make_event();
          addresses.insert(event);
          CHECK(cuLaunchHostFunc(
              stream, [](void* doomed) { CHECK(cuEventDestroy(static_cast<CUevent>(doomed))); },
              event));
          CHECK(cuStreamSynchronize(stream));
        }
        REQUIRE(addresses.size() < 1000);
      });

  declare_kind<CUstream>(
      "stream", [] { return make_stream(); }, cuStreamDestroy, CUDA_ERROR_INVALID_HANDLE);
  declare_kind<CUevent>("event", make_event, cuEventDestroy, CUDA_ERROR_INVALID_HANDLE);
  declare_kind<CUgraph>("graph", make_graph, cuGraphDestroy, CUDA_ERROR_INVALID_VALUE);

  // Here the driver, not the host, chooses when a graph is made.
  Scenario("reuse/graph/stale-destroy-spares-clones-and-captures")
      .bare(Ending::unspecified)
      .reports({"double-destroy"})
      .runs_with_twin([](bool mistaken) {
        CUgraph original = make_graph();
        for (int round = 0; round < 16; ++round) {
          CUgraph stale = make_graph();
          CHECK(cuGraphDestroy(stale));
          CUgraph newcomer = nullptr;
          if (round % 2 == 0) CHECK(cuGraphClone(&newcomer, original));
          if (round % 2 == 1) newcomer = end_capture(begin_capture());
          if (mistaken) EXPECT(cuGraphDestroy(stale), CUDA_ERROR_INVALID_VALUE);
          CHECK(cuGraphDestroy(newcomer));
        }
      });

  Scenario("reuse/new-streams-are-as-asked").runs([] {
    for (int round = 0; round < 2 * guarantee; ++round) {
      const unsigned flags = round % 3 == 0 ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT;
      const int priority = -(round % 2);
      CUstream stream = nullptr;
      CHECK(cuStreamCreateWithPriority(&stream, flags, priority));
      unsigned found_flags = 0;
      int found_priority = 0;
      CHECK(cuStreamGetFlags(stream, &found_flags));
      CHECK(cuStreamGetPriority(stream, &found_priority));
      REQUIRE(found_flags == flags && found_priority == priority);
      CHECK(cuStreamDestroy(stream));
    }
  });

  Scenario("reuse/churn-across-resets").runs([] {
    for (int life = 0; life < 3; ++life) {
      for (int round = 0; round < guarantee + 50; ++round) {
        CHECK(cuStreamDestroy(make_stream()));
        CHECK(cuEventDestroy(make_event()));
      }
      CHECK(cuDevicePrimaryCtxReset(0));
      use_device();
    }
  });

  Scenario("reuse/churn-on-many-threads").runs([] {
    on_threads(4, [](int) {
      volatile int* sum = pinned_int();
      for (int round = 0; round < rounds(300); ++round) {
        CUstream stream = make_stream();
        CUgraph graph = make_graph();
        const Token& token = give_token(graph);
        CHECK(add_one(stream, sum));
        wait_for(CU_STREAM_PER_THREAD, stream);
        CHECK(cuStreamDestroy(stream));
        CHECK(cuGraphDestroy(graph));
        REQUIRE(eventually([&] { return token.runs == 1; }));
        CHECK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
      }
      REQUIRE(*sum == rounds(300));
    });
  });

  Scenario("reuse/churn-during-a-capture").runs([] {
    CUstream origin = begin_capture();
    for (int round = 0; round < guarantee + 50; ++round) {
      CHECK(cuStreamDestroy(make_stream()));
      CHECK(cuEventDestroy(make_event()));
      CHECK(cuGraphDestroy(make_graph()));
    }
    CHECK(cuGraphDestroy(end_capture(origin)));
  });
}
