// Interprocess events. Other processes can tell when one goes, so its destroy is never put off.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

CUevent exported_event(CUipcEventHandle& handle) {
  CUevent event = nullptr;
  CHECK(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
  CHECK(cuIpcGetEventHandle(&handle, event));
  return event;
}

using Use = std::function<void(CUevent)>;

void with_exported_event(const Use& use) {
  use_device();
  CUipcEventHandle handle{};
  use(exported_event(handle));
}

// The driver opens only another process's event, and cannot be used in a child once it has started.
void with_opened_event(const Use& use) {
  int ends[2];
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  const pid_t exporter = fork();
  const int line = ends[exporter == 0];
  close(ends[exporter != 0]);
  use_device();
  CUipcEventHandle handle{};
  if (exporter == 0) {
    exported_event(handle);
    REQUIRE(write(line, &handle, sizeof handle) == sizeof handle);
    _exit(read(line, &handle, 1) == 0 ? 0 : failed_status);  // the event outlives the other's use
  }
  REQUIRE(recv(line, &handle, sizeof handle, MSG_WAITALL) == sizeof handle);
  CUevent event = nullptr;
  CHECK(cuIpcOpenEventHandle(&event, handle));
  use(event);
  close(line);
  int status = -1;
  REQUIRE(waitpid(exporter, &status, 0) == exporter && status == 0);
}

void declare_kind(const std::string& kind, void (*with_event)(const Use&), const char* creator) {
  Scenario("shared-event/" + kind + "/used-after-destroy")
      .cold()
      .bare(Ending::crashes)
      .reports({"use-after-destroy", {"cuEventRecord"}, {"destroyed", {"created", creator}}})
      .runs_with_twin([=](bool mistaken) {
        with_event([=](CUevent event) {
          if (mistaken) CHECK(cuEventDestroy(event));
          EXPECT(cuEventRecord(event, nullptr),
                 mistaken ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS);
          if (mistaken) return;
          CHECK(cuEventSynchronize(event));
          CHECK(cuEventDestroy(event));
        });
      });

  Scenario("shared-event/" + kind + "/stale-destroy-spares-the-newcomer")
      .cold()
      .bare(Ending::unspecified)
      .reports({"double-destroy", {"cuEventDestroy"}})
      .runs([=] {
        with_event([](CUevent event) {
          CHECK(cuEventDestroy(event));
          CUevent newcomer = make_event();
          EXPECT(cuEventDestroy(event), CUDA_ERROR_INVALID_HANDLE);
          CHECK(cuEventRecord(newcomer, nullptr));
        });
      });

  Scenario("shared-event/" + kind + "/destroy-reaches-the-driver")
      .cold()
      .needs(fake_driver)
      .set("FAKE_CUDA_FAIL", "cuEventDestroy:1:UNKNOWN")
      .runs([=] {
        with_event([](CUevent event) {
          EXPECT(cuEventDestroy(event), CUDA_ERROR_UNKNOWN);
          CHECK(cuEventDestroy(event));
        });
      });
}

}  // namespace

SCENARIOS {
  // The fake reissues whatever it has back, so one address means that no event is being held.
  Scenario("shared-event/none-is-kept-as-a-shell").needs(fake_driver).runs([] {
    CUipcEventHandle handle{};
    CUevent first = exported_event(handle);
    CHECK(cuEventDestroy(first));
    REQUIRE(exported_event(handle) == first);
  });

  declare_kind("exported", with_exported_event, "exported_event");
  declare_kind("opened", with_opened_event, "with_opened_event");
}
