// Runs random programs from several threads and prints a line for each, in no fixed order.
#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <thread>

#include "tests/stress/program.hpp"

namespace {

void print_resident_pages() {
  long mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  std::printf("%ld\n", resident);
}

}  // namespace

int main(int argc, char** argv) {
  std::uint64_t first = 0, count = 100;
  unsigned thread_count = 4;
  double seconds = 1e6;
  stress::Plan plan;
  std::string mistake;
  bool of_streams = false;
  std::uint64_t launches = 0;

  CLI::App app("Runs seeded random CUDA programs");
  app.add_option("--first", first, "the first seed");
  app.add_option("--count", count, "how many programs");
  app.add_option("--threads", thread_count, "how many run at once");
  app.add_option("--seconds", seconds, "start no program after this long");
  app.add_option("--mistake", mistake, "plant this in each")
      ->check(CLI::IsMember(stress::mistakes()));
  app.add_flag("--streams", of_streams, "run programs that free memory while other streams work");
  app.add_flag("--races", plan.races, "end each of those with a race");
  app.add_option("--launches", launches, "only make this many launches, and print resident pages");
  app.add_flag("--trace", plan.trace, "print each call before it is made");
  app.add_option("--failing", plan.failing, "repeat calls of this function that fail by injection");
  CLI11_PARSE(app, argc, argv);
  if (!mistake.empty()) plan.mistake = stress::mistakes().at(mistake);
  if (launches > 0) {
    stress::launch_without_pause(launches, print_resident_pages);
    return 0;
  }
  const auto run = of_streams ? stress::run_streams_program : stress::run_program;

  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  std::atomic<std::uint64_t> next = first;
  std::atomic<int> failures = 0;
  const auto work = [&] {
    while (failures < 20 && std::chrono::steady_clock::now() < deadline) {
      const std::uint64_t seed = next++;
      if (seed >= first + count) return;
      try {
        std::puts(run(seed, plan).c_str());
      } catch (const std::runtime_error& error) {
        ++failures;
        std::fprintf(stderr, "seed %s: %s\n", std::to_string(seed).c_str(), error.what());
      }
    }
  };
  {
    std::vector<std::jthread> others;
    for (unsigned i = 1; i < thread_count; ++i) others.emplace_back(work);
    work();
  }
  return failures == 0 ? 0 : 1;
}
