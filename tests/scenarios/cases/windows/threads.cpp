// What a thread can see of itself is as it would be without cuguard.
#include <windows.h>

#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/os/os.hpp"

extern "C" void* __imp_cuStreamDestroy_v2;  // this program's import slot

using namespace scenarios;

namespace {

constexpr DWORD own_error = 0x20001234;

volatile int* own_page = nullptr;
std::atomic<int> faults_seen{0};

// Mends a fault of its own.
LONG host_handler(EXCEPTION_POINTERS* exception) {
  const EXCEPTION_RECORD& record = *exception->ExceptionRecord;
  if (record.ExceptionCode != EXCEPTION_ACCESS_VIOLATION) return EXCEPTION_CONTINUE_SEARCH;
  ++faults_seen;
  auto* address = reinterpret_cast<int*>(record.ExceptionInformation[1]);
  if (address != own_page) return EXCEPTION_CONTINUE_SEARCH;
  VirtualAlloc(address, 1, MEM_COMMIT, PAGE_READWRITE);
  return EXCEPTION_CONTINUE_EXECUTION;
}

// Returns managed memory that the GPU holds, after the host has mended a fault of its own.
volatile int* fault_with_handler(bool installed_first) {
  if (installed_first) AddVectoredExceptionHandler(TRUE, host_handler);
  use_device();
  volatile int* memory = managed_int();
  CHECK(add_one(make_stream(), memory));
  if (!installed_first) AddVectoredExceptionHandler(TRUE, host_handler);
  own_page = static_cast<int*>(VirtualAlloc(nullptr, 1, MEM_RESERVE, PAGE_NOACCESS));
  *own_page = 1;
  REQUIRE(faults_seen == 1);
  return memory;
}

void declare_handlers() {
  for (const bool first : {true, false}) {
    const auto scenario = [&](const char* name) {
      return Scenario(std::string("windows/host-handler/") + (first ? "before/" : "after/") + name)
          .on(Device::limited)
          .cold()
          .bare(Ending::crashes);
    };
    scenario("explained")
        .guarded(Ending::crashes)
        .reports({.check = "managed-access-while-busy", .severity = "error"})
        .runs_with_twin([first](bool mistaken) {
          volatile int* memory = fault_with_handler(first);
          if (!mistaken) CHECK(cuCtxSynchronize());
          REQUIRE(*memory == 1);
        });
    scenario("healed")
        .set("CUGUARD_MANAGED_FAULT", "heal")
        .reports({.check = "managed-access-while-busy", .severity = "warning"})
        .runs_with_twin([first](bool mistaken) {
          volatile int* memory = fault_with_handler(first);
          if (!mistaken) CHECK(cuCtxSynchronize());
          SetLastError(own_error);
          REQUIRE(*memory == 1 && GetLastError() == own_error && faults_seen == 1);
        });
  }
}

}  // namespace

SCENARIOS {
  declare_handlers();

  // A real driver's own system calls may set it.
  Scenario("windows/last-error-is-kept")
      .needs(fake_driver)
      .sync_mode(1)
      .bare(Ending::crashes)
      .reports({"double-destroy"})
      .runs_with_twin([](bool mistaken) {
        CUstream stream = make_stream();
        on_another_thread([&] {
          SetLastError(own_error);
          CHECK(cuStreamQuery(stream));
          CHECK(cuGraphDestroy(make_graph()));
          CHECK(cuStreamDestroy(stream));
          if (mistaken) EXPECT(cuStreamDestroy(stream), CUDA_ERROR_INVALID_HANDLE);
          REQUIRE(GetLastError() == own_error);
        });
      });

  Scenario("windows/call-from-a-thread-that-is-ending")
      .bare(Ending::crashes)
      .reports({"double-destroy"})
      .runs_with_twin([](bool mistaken) {
        const DWORD slot = FlsAlloc([](void* stream) { cuStreamDestroy(CUstream(stream)); });
        on_another_thread([&] {
          CUstream stream = make_stream();
          FlsSetValue(slot, stream);
          if (mistaken) CHECK(cuStreamDestroy(stream));
        });
      });

  Scenario("windows/import-and-lookup-agree").cold().runs([] {
    void* found = os::find_symbol(os::open_driver(), "cuStreamDestroy_v2");
    REQUIRE(found == __imp_cuStreamDestroy_v2);
  });
}
