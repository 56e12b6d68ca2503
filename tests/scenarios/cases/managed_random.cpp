// Seeded random programs, against an oracle that shares nothing with cuguard or the fake driver.
#include <array>
#include <bitset>
#include <random>

#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

constexpr int steps = 40;

// The oracle keeps sets of launches: what each stream and event comes after, and what is proven.
class Program {
 public:
  explicit Program(unsigned seed) : seed_(seed), random_(seed) {
    for (CUevent& event : events_) event = make_event();
    CHECK(cuStreamAttachMemAsync(streams_[0], device_address(attached_), 0, CU_MEM_ATTACH_SINGLE));
    CHECK(cuStreamSynchronize(streams_[0]));
  }

  void step() {
    const std::size_t s = random_() % streams_.size();
    const std::size_t e = random_() % events_.size();
    const unsigned choice = random_() % 16;
    // The rules leave open what an idle stream inherits from the legacy stream, so avoid that.
    if (choice < 4 || (s >= blocking && choice < 14)) launch_on(s);
    if (choice < 4) return;

    if (choice < 6) {
      CHECK(cuEventRecord(events_[e], streams_[s]));
      event_after_[e] = stream_after_[s];
    } else if (choice < 8) {
      CHECK(cuStreamWaitEvent(streams_[s], events_[e], 0));
      stream_after_[s] |= event_after_[e];
    } else if (choice < 11) {
      CHECK(cuStreamSynchronize(streams_[s]));
      proven_ |= stream_after_[s];
    } else if (choice < 13) {
      REQUIRE(eventually([&] { return cuStreamQuery(streams_[s]) == CUDA_SUCCESS; }));
      proven_ |= stream_after_[s];
    } else if (choice == 13 && s == 1) {
      CHECK(cuStreamDestroy(streams_[s]));
      streams_[s] = make_stream();
      stream_after_[s] = {};
    } else if (choice == 14) {
      CHECK(cuEventSynchronize(events_[e]));
      proven_ |= event_after_[e];
    } else if (choice == 15) {
      CHECK(cuCtxSynchronize());
      proven_ = launched_;
    }
  }

  // Touches all that is legal to touch, and requires the rest to be closed.
  void check() {
    touch(of_host_);
    if (is_busy()) require_closed(global_);
    if (!is_busy()) touch(global_);
    if (!is_proven(on_first_stream_)) require_closed(attached_);
    if (is_proven(stream_after_[0])) touch(attached_);
  }

  bool is_busy() const { return !is_proven(launched_); }
  void touch_global() { touch(global_); }

  void finish() {
    CHECK(cuCtxSynchronize());
    for (volatile int* memory : {global_, of_host_, attached_})
      CHECK(cuMemFree(device_address(memory)));
    for (std::size_t s = 0; s < legacy; ++s) CHECK(cuStreamDestroy(streams_[s]));
    for (CUevent event : events_) CHECK(cuEventDestroy(event));
  }

 private:
  using Launches = std::bitset<steps>;
  static constexpr std::size_t blocking = 2, legacy = 3;

  void launch_on(std::size_t s) {
    CHECK(do_nothing(streams_[s]));
    if (s >= blocking) stream_after_[s] |= stream_after_[s == legacy ? blocking : legacy];
    const std::size_t number = launched_.count();
    launched_.set(number);
    stream_after_[s].set(number);
    if (s == 0) on_first_stream_.set(number);
  }

  bool is_proven(const Launches& launches) const { return (launches & ~proven_).none(); }
  static void touch(volatile int* memory) { *memory = *memory + 1; }
  void require_closed(volatile int* memory) const {
    require(!is_open(memory), "closed", "seed", static_cast<int>(seed_));
  }

  unsigned seed_;
  std::mt19937 random_;
  volatile int* global_ = managed_int();
  volatile int* of_host_ = managed_int(CU_MEM_ATTACH_HOST);
  volatile int* attached_ = managed_int();
  std::array<CUstream, 4> streams_{make_stream(), make_stream(), make_stream(CU_STREAM_DEFAULT),
                                   CU_STREAM_LEGACY};
  std::array<CUevent, 2> events_{};
  std::array<Launches, 4> stream_after_;
  std::array<Launches, 2> event_after_;
  Launches launched_, proven_, on_first_stream_;
};

}  // namespace

SCENARIOS {
  for (const Device device : {Device::limited, Device::emulated}) {
    Scenario("managed/random/open-exactly-when-legal/" + name_of(device)).on(device).runs([] {
      for (int seed = 0; seed < rounds(100); ++seed) {
        Program program(seed);
        for (int step = 0; step < steps; ++step) {
          program.step();
          program.check();
        }
        program.finish();
      }
    });

    for (int seed = 0; seed < rounds(4); ++seed) {
      Scenario("managed/random/illegal-" + std::to_string(seed) + "/" + name_of(device))
          .on(device)
          .bare(Ending::crashes)
          .guarded(Ending::crashes)
          .prints("armed")
          .reports({"managed-access-while-busy", {"do_nothing"}, {{"accessed", "touch_global"}}})
          .runs([seed] {
            Program program(seed);
            for (int step = 0; step < steps && (step < steps / 2 || !program.is_busy()); ++step) {
              program.step();
            }
            REQUIRE(program.is_busy());
            say("armed");
            program.touch_global();
          });
    }
  }
}
