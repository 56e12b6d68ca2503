// Stays alive under one tool and answers each line of standard input with "= NUMBER...", so that
// tools can take turns without starting CUDA again.
// - time ROW BATCH THREADS DEPTH NODES: nanoseconds a call, then how many a direct call saves
// - hold events|graphs COUNT: keeps that many alive
// - churn ROUNDS: creates and destroys that many handles of mixed kinds
#include <algorithm>
#include <barrier>
#include <chrono>
#include <iostream>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "tests/bench/rows.hpp"

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;
constexpr auto sample_length = std::chrono::milliseconds(8);

struct Request {
  Row row;
  int batch, threads, depth, nodes;
};

struct Timings {
  std::vector<double> cost, added;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

[[gnu::noinline]] double time_batch(const Request& request, Api& api, Fixture& fixture, int depth) {
  if (depth > 0) {
    const volatile double kept_from_tail_call = time_batch(request, api, fixture, depth - 1);
    return kept_from_tail_call;
  }
  const auto start = Clock::now();
  for (int i = 0; i < request.batch; ++i) request.row(api, fixture);
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count() / request.batch;
}

void time_row(const Routes& routes, const Request& request) {
  // All threads take the same route at the same time, and an idle GPU precedes each batch.
  std::optional<Clock::time_point> deadline;
  bool late = false;
  std::barrier together(request.threads, [&]() noexcept {
    routes.ordinary->synchronize();
    if (!deadline) deadline = Clock::now() + sample_length;
    late = Clock::now() > *deadline;
  });
  static std::size_t first_turn = 0;
  ++first_turn;
  std::vector<Timings> timings(request.threads);
  const auto measure = [&](Timings& out) {
    routes.ordinary->bind_thread();
    // Both routes use it, since no two streams cost quite the same.
    Fixture fixture(*routes.ordinary, request.nodes);
    const auto [ordinary, direct] = routes;
    const auto turn = [&](Api* api) {
      together.arrive_and_wait();
      return time_batch(request, *api, fixture, request.depth);
    };
    // The first turn finds the caches and the GPU as another tool left them.
    if (request.nodes == 0) turn(ordinary);
    do {
      // The routes take turns at going first.
      const bool direct_first = direct && out.cost.size() % 2 != first_turn % 2;
      double bare = direct_first ? turn(direct) : 0;
      const double cost = turn(ordinary);
      if (direct && !direct_first) bare = turn(direct);
      if (direct) out.added.push_back(cost - bare);
      out.cost.push_back(cost);
      together.arrive_and_wait();
    } while (!late);
  };
  {
    std::vector<std::jthread> others;
    for (int i = 1; i < request.threads; ++i) others.emplace_back(measure, std::ref(timings[i]));
    measure(timings[0]);
  }
  Timings all;
  for (const auto& [cost, added] : timings) {
    all.cost.insert(all.cost.end(), cost.begin(), cost.end());
    all.added.insert(all.added.end(), added.begin(), added.end());
  }
  std::cout << ' ' << median(all.cost);
  if (routes.direct) std::cout << ' ' << median(all.added);
}

template <class Handle>
void hold(Api& api, Handle (Api::*create)(), std::size_t count) {
  static std::vector<Handle> held;
  for (; held.size() > count; held.pop_back()) api.destroy(held.back());
  while (held.size() < count) held.push_back((api.*create)());
}

void churn(Api& api, int rounds) {
  Fixture fixture(api, 0);
  const Row cheap[] = {find_row("event-cycle"), find_row("graph-cycle"),
                       find_row("user-object-cycle")};
  const Row dear[] = {find_row("stream-cycle"), find_row("capture")};
  for (int i = 0; i < rounds; ++i) (i % 100 < 2 ? dear[i % 2] : cheap[i % 3])(api, fixture);
}

}  // namespace
}  // namespace bench

int main() {
  using namespace bench;
  const Routes routes = open_routes();
  Api& api = *routes.ordinary;
  api.bind_thread();
  std::cout << "=\n" << std::flush;
  std::string verb, noun;
  while (std::cin >> verb) {
    std::cout << '=';
    int count = 0;
    if (Request request{}; verb == "time") {
      std::cin >> noun >> request.batch >> request.threads >> request.depth >> request.nodes;
      request.row = find_row(noun);
      time_row(routes, request);
    } else if (verb == "hold" && std::cin >> noun >> count) {
      noun == "events" ? hold(api, &Api::create_event, count)
                       : hold(api, &Api::create_graph, count);
    } else if (verb == "churn" && std::cin >> count) {
      churn(api, count);
    } else {
      check(1, verb.c_str());
    }
    std::cout << '\n' << std::flush;
  }
}
