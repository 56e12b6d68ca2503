// A library that imports the driver, and uses it at the point that CLIENT_WHEN names.
#include <windows.h>

#include <cstdlib>
#include <string_view>

#include "tests/scenarios/cases/windows/helpers/crash.hpp"
#include "tests/scenarios/host/host.hpp"

using namespace scenarios;

namespace {

bool is(const char* variable, std::string_view value) {
  const char* text = std::getenv(variable);
  return text != nullptr && text == value;
}

const bool mistaken = is("CLIENT_MISTAKEN", "1");

void destroy(CUstream stream) {
  CHECK(cuStreamDestroy(stream));
  if (mistaken) EXPECT(cuStreamDestroy(stream), CUDA_ERROR_INVALID_HANDLE);
}

void use_a_stream() {
  use_device();
  destroy(make_stream());
}

void destroy_a_held_stream() {
  use_device();
  CUstream stream = make_stream();
  if (mistaken) const HeldWork work(stream);
  CHECK(cuStreamDestroy(stream));
}

CUstream kept_stream = nullptr;
volatile int* kept_memory = nullptr;

void keep_a_stream() {
  use_device();
  kept_stream = make_stream();
}

// These threads spend most of their time inside cuguard's locks, and none inside the driver's.
void keep_cuguard_busy() {
  CUstream dead = make_stream();
  CHECK(cuStreamDestroy(dead));
  constexpr int threads = 3;
  static Barrier reported(threads + 1);
  for (int thread = 0; thread < threads; ++thread) {
    in_background([dead] {
      cuStreamQuery(dead);
      reported.meet();
      for (;;) cuStreamQuery(dead);
    });
  }
  reported.meet();
  pause_ms(100);
}

void keep_managed_memory() {
  use_device();
  kept_memory = managed_int();
  CHECK(add_one(make_stream(), kept_memory));
  if (!mistaken) CHECK(cuCtxSynchronize());
  pause_ms(100);
}

}  // namespace

extern "C" [[gnu::dllexport]] void client_main() {
  if (is("CLIENT_WHEN", "called")) use_a_stream();
  if (is("CLIENT_WHEN", "detach") || is("CLIENT_WHEN", "busy-detach")) keep_a_stream();
  if (is("CLIENT_WHEN", "busy-detach")) keep_cuguard_busy();
  if (is("CLIENT_WHEN", "managed-detach")) keep_managed_memory();
}

// Moves the stage to 1, waits for the host to move it on, and leaves it at 3.
extern "C" [[gnu::dllexport]] void client_linger(void* data) {
  auto& stage = *static_cast<std::atomic<int>*>(data);
  for (stage = 1; stage == 1;) Sleep(1);
  stage = 3;
}

extern "C" BOOL WINAPI DllMain(HINSTANCE, DWORD reason, void*) {
  if (reason == DLL_PROCESS_ATTACH && std::getenv("CLIENT_WHEN") != nullptr) end_at_any_fault();
  if (reason == DLL_PROCESS_ATTACH && is("CLIENT_WHEN", "attach")) use_a_stream();
  if (reason == DLL_PROCESS_ATTACH && is("CLIENT_WHEN", "held-attach")) destroy_a_held_stream();
  if (reason == DLL_PROCESS_DETACH && kept_stream != nullptr) destroy(kept_stream);
  if (reason == DLL_PROCESS_DETACH && kept_memory != nullptr) REQUIRE(*kept_memory == 1);
  return TRUE;
}
