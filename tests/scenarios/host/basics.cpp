#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include "tests/scenarios/host/host.hpp"

namespace scenarios {
namespace {

const char* name_of(CUresult result) {
  const char* name = nullptr;
  return cuGetErrorName(result, &name) == CUDA_SUCCESS ? name : "an unknown code";
}

std::thread thread_in_this_context(const std::function<void()>& work) {
  return std::thread([work, context = current_context()] {
    CHECK(cuCtxSetCurrent(context));
    work();
  });
}

}  // namespace

void require(bool holds, const char* text, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: false: %s\n", file, line, text);
  std::_Exit(failed_status);
}

void expect(CUresult result, CUresult expected, const char* text, const char* file, int line) {
  if (result == expected) return;
  std::fprintf(stderr, "%s:%d: %s gave %s, not %s\n", file, line, text, name_of(result),
               name_of(expected));
  std::_Exit(failed_status);
}

void say(const char* line) {
  std::puts(line);
  std::fflush(stdout);
}

CUcontext current_context() {
  CUcontext context = nullptr;
  CHECK(cuCtxGetCurrent(&context));
  return context;
}

bool driver_is_fake() {
  char name[256] = {};
  CHECK(cuDeviceGetName(name, sizeof name, 0));
  return std::strstr(name, "Fake") != nullptr;
}

bool device_is_limited(int ordinal) {
  int concurrent = 0;
  CHECK(cuDeviceGetAttribute(&concurrent, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, ordinal));
  return concurrent == 0;
}

void pause_ms(int milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(15);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    pause_ms(1);
  }
  return true;
}

void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::thread> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = thread_in_this_context([&work, i] { work(i); });
  for (std::thread& thread : threads) thread.join();
}

void on_another_thread(const std::function<void()>& work) { thread_in_this_context(work).join(); }

void Barrier::meet() {
  const int everyone = (arrivals_++ / threads_ + 1) * threads_;
  while (arrivals_ < everyone) std::this_thread::yield();
}

void in_background(const std::function<void()>& work) { thread_in_this_context(work).detach(); }

}  // namespace scenarios
