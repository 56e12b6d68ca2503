// An error that a sync mode runs into is not hidden from the host, and the stream still goes.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

const Report device_fault{"device-fault", {"add_one"}};

void fail_context() {
  CUstream stream = make_stream();
  add_one(stream, nullptr);
  EXPECT(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
}

}  // namespace

SCENARIOS {
  // These errors are not sticky: if cuguard swallowed one, the host would never learn of it.
  for (const int mode : {0, 1, 3}) {
    Scenario scenario("sync/error-is-not-hidden/mode-" + std::to_string(mode));
    if (mode == 1) scenario.reports({"stream-destroy-unsynchronized"});
    if (mode == 3) scenario.bare(Ending::fails);
    scenario.needs(fake_driver)
        .on(mode == 1 ? Device::full : Device::limited)
        .sync_mode(mode)
        .set("FAKE_CUDA_FAIL",
             "cuStreamQuery:1:ECC_UNCORRECTABLE,cuStreamSynchronize:1:ECC_UNCORRECTABLE,"
             "cuEventQuery:1:ECC_UNCORRECTABLE,cuEventSynchronize:1:ECC_UNCORRECTABLE")
        .runs([mode] {
          CUstream stream = make_stream();
          CHECK(do_nothing(stream));
          if (mode == 3) return EXPECT(cuStreamDestroy(stream), CUDA_ERROR_ECC_UNCORRECTABLE);
          // Modes 0 and 1 make no query and no wait: the injected errors are still to come.
          CHECK(cuStreamDestroy(stream));
          EXPECT(cuStreamQuery(nullptr), CUDA_ERROR_ECC_UNCORRECTABLE);
          EXPECT(cuStreamSynchronize(nullptr), CUDA_ERROR_ECC_UNCORRECTABLE);
        });
  }

  Scenario("sync/error-does-not-stop-the-destroy")
      .needs(fake_driver)
      .on(Device::limited)
      .sync_mode(3)
      .set("FAKE_CUDA_FAIL", "cuStreamQuery:1:ECC_UNCORRECTABLE")
      .bare(Ending::crashes)
      .reports({"double-destroy"})
      .runs([] {
        CUstream stream = make_stream();
        EXPECT(cuStreamDestroy(stream), is_guarded() ? CUDA_ERROR_ECC_UNCORRECTABLE : CUDA_SUCCESS);
        EXPECT(cuStreamDestroy(stream), CUDA_ERROR_INVALID_HANDLE);
      });

  const std::pair<std::string, CUresult> sticky_errors[] = {
      {"CONTAINED", CUDA_ERROR_CONTAINED},
      {"MPS_CLIENT_TERMINATED", CUDA_ERROR_MPS_CLIENT_TERMINATED},
      {"EXTERNAL_DEVICE", CUDA_ERROR_EXTERNAL_DEVICE}};
  for (const auto& sticky : sticky_errors) {
    Scenario scenario("sync/sticky-error-shows-in-an-events-destroy/" + sticky.first);
    if (sticky.second == CUDA_ERROR_CONTAINED) scenario.reports({"device-fault", {"no launch"}});
    scenario.needs(fake_driver)
        .set("FAKE_CUDA_FAIL",
             "cuStreamIsCapturing:1+:" + sticky.first + ",cuEventDestroy:1+:" + sticky.first)
        .runs([error = sticky.second] { EXPECT(cuEventDestroy(make_event()), error); });
  }

  // Once older events are leaving the quarantine, cuguard learns of a failure from those.
  for (const int earlier_events : {0, 300}) {
    const std::string after = "/after-" + std::to_string(earlier_events);
    const auto event_and_failure = [=] {
      for (int round = 0; round < earlier_events; ++round) CHECK(cuEventDestroy(make_event()));
      CUevent event = make_event();
      fail_context();
      return event;
    };

    Scenario("sync/failed-context-shows-in-every-destroy" + after)
        .needs(fake_driver)
        .reports(device_fault)
        .runs([=] {
          CUstream stream = make_stream();
          CUevent event = event_and_failure();
          EXPECT(cuEventDestroy(event), CUDA_ERROR_ILLEGAL_ADDRESS);
          EXPECT(cuEventDestroy(event), CUDA_ERROR_ILLEGAL_ADDRESS);
          EXPECT(cuStreamDestroy(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
        });

    for (const bool mistaken : {true, false}) {
      Scenario scenario("sync/event-that-could-not-be-destroyed-dies-with-its-context" + after +
                        (mistaken ? "/destroyed-again" : "/left-alone"));
      if (mistaken) {
        scenario.bare(Ending::crashes)
            .reports({"double-destroy", {"with its context"}, {"created"}});
      }
      scenario.needs(fake_driver).reports(device_fault).runs([=] {
        CUevent event = event_and_failure();
        EXPECT(cuEventDestroy(event), CUDA_ERROR_ILLEGAL_ADDRESS);
        CHECK(cuDevicePrimaryCtxReset(0));
        if (mistaken) EXPECT(cuEventDestroy(event), CUDA_ERROR_INVALID_HANDLE);
      });
    }

    Scenario("sync/failed-context-spares-events-of-another" + after)
        .needs(fake_driver)
        .set("FAKE_CUDA_DEVICES", "2")
        .reports(device_fault)
        .runs([=] {
          CUevent event = make_event();
          use_device(1);
          event_and_failure();
          CHECK(cuEventDestroy(event));
        });
  }

  Scenario("sync/failed-kernel-is-not-hidden")
      .needs(fake_driver)
      .on(Device::limited)
      .sync_mode(3)
      .bare(Ending::unspecified)
      .reports(device_fault)
      .runs([] {
        CUstream stream = make_stream();
        const HeldWork work(stream, nullptr);
        work.release_soon();
        EXPECT(cuStreamDestroy(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
        EXPECT(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
      });
}
