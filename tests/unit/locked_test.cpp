#include "runtime/base/locked.hpp"

#include <cerrno>
#include <thread>
#include <vector>

#include "tests/unit/catch.hpp"

using namespace cuguard;

TEST_CASE("a mutex admits one thread at a time, and leaves errno alone") {
  constexpr int threads = 4;
  constexpr int rounds = 500;
  Mutex mutex;
  int count = 0;
  std::atomic<int> undisturbed{0};
  const auto work = [&] {
    errno = EDOM;
    for (int round = 0; round < rounds; ++round) {
      const std::lock_guard lock(mutex);
      const int before = count;
      if (round % 50 == 0) std::this_thread::yield();  // so that the others go to sleep
      count = before + 1;
    }
    if (errno == EDOM) ++undisturbed;
  };
  {
    std::vector<std::jthread> workers(threads);
    for (std::jthread& worker : workers) worker = std::jthread(work);
  }
  CHECK(count == threads * rounds);
  CHECK(undisturbed == threads);
}

TEST_CASE("a try at a mutex counts as holding it only if it succeeds") {
  Mutex mutex;
  REQUIRE(mutex.try_lock());
  CHECK(thread_holds_lock());
  bool is_held_there = true;
  std::jthread([&] { is_held_there = mutex.try_lock() || thread_holds_lock(); }).join();
  CHECK(!is_held_there);
  mutex.unlock();
  CHECK(!thread_holds_lock());
}
