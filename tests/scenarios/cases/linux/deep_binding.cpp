// A library opened with RTLD_DEEPBIND, as Julia opens all of its own, prefers the driver's symbols
// to those of any preloaded library. It shares the context, and handles, with the program.
#include <dlfcn.h>

#include <filesystem>
#include <vector>

#include "tests/scenarios/cases/linux/helpers/client.hpp"
#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/os/os.hpp"

using namespace scenarios;

namespace {

std::filesystem::path client_path() {
  return std::filesystem::path(os::executable_path())
      .replace_filename("cuguard-scenarios-client.so");
}

constexpr Need client_library{"cuguard-scenarios-client.so, and no sanitizer", [](const Machine&) {
                                // A sanitizer refuses RTLD_DEEPBIND.
                                return std::filesystem::exists(client_path()) &&
                                       dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") ==
                                           nullptr;
                              }};

const ClientCalls& open_client() {
  void* library = dlopen(client_path().c_str(), RTLD_LAZY | RTLD_DEEPBIND);
  REQUIRE(library != nullptr);
  return *static_cast<const ClientCalls*>(dlsym(library, "client_calls"));
}

void cycle_events(int count) {
  for (int round = 0; round < count; ++round) {
    CUevent event = make_event();
    CHECK(cuEventRecord(event, nullptr));
    CHECK(cuEventDestroy(event));
  }
}

}  // namespace

SCENARIOS {
  Scenario("deep-binding/is-guarded")
      .needs(client_library)
      .bare(Ending::crashes)
      .reports({"use-after-destroy", {"cuEventQuery"}, {"used", "destroyed", "created"}})
      .runs_with_twin([](bool mistaken) {
        const ClientCalls& client = open_client();
        CUevent event = make_event();
        if (mistaken) CHECK(client.destroy_event(event));
        EXPECT(client.query(event), mistaken ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS);
      });

  Scenario("deep-binding/resets-the-context").needs(client_library).runs([] {
    const ClientCalls& client = open_client();
    cycle_events(300);
    CHECK(client.reset(0));
    use_device();
    std::vector<CUevent> its_own(300);
    for (CUevent& event : its_own) CHECK(client.create_event(&event, 0));
    cycle_events(300);
    for (CUevent event : its_own) CHECK(client.query(event));
  });

  Scenario("deep-binding/reuses-a-dead-address").needs(client_library).runs([] {
    const ClientCalls& client = open_client();
    CUgraph graph = make_graph();
    for (int round = 0; round < 16; ++round) {
      CUgraphExec executable = nullptr;
      CHECK(client.instantiate(&executable, graph, 0));
      CHECK(cuGraphLaunch(executable, nullptr));
      CHECK(cuGraphExecDestroy(executable));
    }
  });

  Scenario("deep-binding/adds-a-reference").needs(client_library).runs([] {
    const Token& token = make_token();
    CHECK(open_client().retain(token.object, 1));
    CHECK(cuUserObjectRelease(token.object, 1));
    CHECK(cuUserObjectRelease(token.object, 1));
    REQUIRE(token.ended_once());
  });

  Scenario("deep-binding/fills-a-graph").needs(client_library).runs([] {
    const Token& token = make_token();
    CUgraph graph = make_graph();
    CHECK(open_client().graph_retain(graph, token.object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    CHECK(cuGraphDestroy(graph));
    REQUIRE(token.ended_once());
  });
}
